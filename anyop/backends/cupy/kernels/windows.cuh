// Sliding windows, read where the input lies: the padding is never stored.

// One spatial axis. `step` is between its elements in memory.
struct Slide {
  Size places, taps;
  int stride, dilation, before, size, step;
};

// A position along each spatial axis, and its offset in memory.
template <int RANK> struct Position {
  int offset, at[RANK];
};

template <int RANK> struct Windows {
  Slide slides[RANK];

  // Where the window of an output row starts, which may be in the padding.
  INLINE Position<RANK> origin(int row, int item_step) const {
    Position<RANK> origin = {};
#pragma unroll
    for (int axis = RANK - 1; axis >= 0; --axis) {
      origin.at[axis] = slides[axis].places.split(row) * slides[axis].stride - slides[axis].before;
      origin.offset += origin.at[axis] * slides[axis].step;
    }
    origin.offset += row * item_step;
    return origin;
  }

  // Where a cell of the window is, from its origin.
  INLINE Position<RANK> tap(int index) const {
    Position<RANK> tap = {};
#pragma unroll
    for (int axis = RANK - 1; axis >= 0; --axis) {
      tap.at[axis] = (axis ? slides[axis].taps.split(index) : index) * slides[axis].dilation;
      tap.offset += tap.at[axis] * slides[axis].step;
    }
    return tap;
  }

  INLINE bool contains(const Position<RANK>& origin, const Position<RANK>& tap) const {
    bool is_inside = true;
#pragma unroll
    for (int axis = 0; axis < RANK; ++axis)
      is_inside &= unsigned(origin.at[axis] + tap.at[axis]) < unsigned(slides[axis].size);
    return is_inside;
  }
};

// N channels under one tap of a window. `k.source` has the steps of a group and of an item.
template <int N, class K, int RANK, class T>
INLINE Pack<T, N> under(const K& k, const Position<RANK>& origin, const Position<RANK>& tap,
                        int channel, T padding) {
  if (!k.windows.contains(origin, tap)) return Pack<T, N>::all(padding);
  return k.source.template load<N>(origin.offset + tap.offset, channel);
}

enum Combine { WEIGHTED, SUM, MAX, MIN };

template <Combine COMBINE, class T> INLINE T combine(T a, T b) {
  return COMBINE == MAX ? maximum(a, b) : COMBINE == MIN ? minimum(a, b) : T(a + b);
}

INLINE float multiply_add(float a, float b, float c) { return fmaf(a, b, c); }
INLINE int multiply_add(int a, int b, int c) { return unsigned(a * b) + unsigned(c); }

// Pools and depthwise convolution: each channel by itself.
template <class K> INLINE void window(const K& k) {
  using Head = typename K::Head;
  constexpr int LANES = K::LANES;
  int row, column;
  if (!claim(k, row, column)) return;

  const auto padding = *k.padding;
  const auto origin = k.windows.origin(row, k.source.steps[1]);
  constexpr bool is_extreme = K::COMBINE == MAX || K::COMBINE == MIN;
  auto total = Pack<Head, LANES>::all(is_extreme ? Head(padding) : Head(0));
  for (int tap = 0; tap < k.taps; ++tap) {
    const auto x = under<LANES>(k, origin, k.windows.tap(tap), column, padding).template to<Head>();
    if constexpr (K::COMBINE == WEIGHTED) {
      const auto weights = k.weights.template load<LANES>(Place<1>{{tap}}, column);
#pragma unroll
      for (int i = 0; i < LANES; ++i) total[i] = multiply_add(x[i], Head(weights[i]), total[i]);
    } else {
#pragma unroll
      for (int i = 0; i < LANES; ++i) total[i] = combine<K::COMBINE>(total[i], x[i]);
    }
  }
  k.finish(k.shape.place(row), column, total);
}
