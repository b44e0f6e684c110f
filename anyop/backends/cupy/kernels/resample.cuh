// Resampling along one axis or two in a pass. Products are rounded before they are added, in the
// definition's order, so the bits are those of one axis after the other.

// For each output along AXIS, which inputs it takes and their shares. TAPS is 0 if there are too
// many to unroll. `read` gives the pack at an offset.
template <int AXIS, int TAPS, bool IS_WEIGHTED> struct Filter {
  static constexpr int axis = AXIS;

  int* indices;
  float* weights;
  int taps, step;

  template <int RANK, class Read>
  INLINE auto apply(const Place<RANK>& place, int column, int offset, Read read) const {
    const int count = TAPS ? TAPS : taps;
    const int first = (AXIS == RANK ? column : place.at[AXIS % RANK]) * count;
    auto total = read(offset + indices[first] * step);
    if constexpr (IS_WEIGHTED) {
      constexpr int N = sizeof(total) / sizeof(float);
#pragma unroll
      for (int lane = 0; lane < N; ++lane) total[lane] *= weights[first];
      for (int tap = 1; tap < count; ++tap) {
        const auto x = read(offset + indices[first + tap] * step);
#pragma unroll
        for (int lane = 0; lane < N; ++lane) total[lane] += x[lane] * weights[first + tap];
      }
    }
    return total;
  }
};

struct Unfiltered {
  static constexpr int axis = -1;

  template <int RANK, class Read>
  INLINE auto apply(const Place<RANK>&, int, int offset, Read read) const {
    return read(offset);
  }
};

// N adjacent results. `k.source` has steps of zero along the filtered axes.
template <int N, class K, int RANK>
INLINE auto sample(const K& k, const Place<RANK>& place, int column) {
  return k.second.apply(place, column, k.source.offset(place), [&](int line) {
    return k.first.apply(place, column, line, [&](int offset) {
      return k.source.template load<N>(offset, column).template to<typename K::Head>();
    });
  });
}

template <class K> INLINE void resample(const K& k) {
  int row, column;
  if (!claim(k, row, column)) return;
  const auto place = k.shape.place(row);
  if constexpr (decltype(k.first)::axis == K::RANK || decltype(k.second)::axis == K::RANK) {
    Pack<typename K::Head, K::LANES> head;
#pragma unroll
    for (int lane = 0; lane < K::LANES; ++lane) head[lane] = sample<1>(k, place, column + lane)[0];
    k.finish(place, column, head);
  } else {
    k.finish(place, column, sample<K::LANES>(k, place, column));
  }
}
