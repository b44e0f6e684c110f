// Formulas with reductions along a row: softmax, layer norm, sums and extremes.

// TEAM threads share a row. Neighbouring threads take neighbouring columns, or with INTERLEAVED
// neighbouring rows, whichever is adjacent in memory.
template <class K> struct Row {
  static constexpr int IN_BLOCK = THREADS / K::TEAM;
  static constexpr int SPACING = K::INTERLEAVED ? IN_BLOCK : 1;  // between the threads of a team

  const K& k;

  INLINE static int member() { return threadIdx.x / SPACING % K::TEAM; }
  INLINE static int index() {
    return blockIdx.x * IN_BLOCK + (K::INTERLEAVED ? threadIdx.x % IN_BLOCK : threadIdx.x / K::TEAM);
  }

  // The order is fixed, so the bits repeat from run to run.
  template <Combine COMBINE, class T, class Term> INLINE T reduce(T total, Term term) const {
    for (int column = member(); column < k.width; column += K::TEAM)
      total = combine<COMBINE>(total, term(column));
    if constexpr (K::TEAM > 1) {
      __shared__ T totals[THREADS];
      for (int half = K::TEAM / 2; half > 0; half /= 2) {
        if (member() < 2 * half) totals[threadIdx.x] = total;
        __syncthreads();
        if (member() < half) total = combine<COMBINE>(total, totals[threadIdx.x + half * SPACING]);
      }
      if (member() == 0) totals[threadIdx.x] = total;
      __syncthreads();
      total = totals[threadIdx.x - member() * SPACING];
    }
    return total;
  }

  template <class Store> INLINE void each(Store store) const {
    if (index() >= k.rows) return;
    for (int column = member(); column < k.columns; column += K::TEAM) store(column);
  }
};

template <class K> INLINE void rows(const K& k) {
  // Teams past the end repeat the last row, since every thread must reach the barriers.
  k.finish(k.shape.place(minimum(Row<K>::index(), k.rows - 1)), Row<K>{k});
}
