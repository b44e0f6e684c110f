// Elements at positions that the data gives.

// Positions along one axis. A negative one counts from the end.
template <class Numbers> struct Positions {
  Numbers positions;
  int length, stride, check;

  // A position outside the axis is reported, and element 0 is read instead.
  template <int RANK>
  INLINE int offset(const Place<RANK>& place, int column, long long* fault) const {
    long long position = positions.template load<1>(place, column)[0];
    if (position < 0) position += length;
    if (position >= 0 && position < length) return int(position) * stride;
    if (!Pack<long long, 1>::at(fault)[0]) Pack<long long, 1>::at(fault)[0] = check;
    return 0;
  }
};

struct NoPositions {
  template <int RANK> INLINE int offset(const Place<RANK>&, int, long long*) const { return 0; }
};

template <class K> INLINE void gather(const K& k) {
  int row, column;
  if (!claim(k, row, column)) return;
  const auto place = k.shape.place(row);
  const int offset = k.source.offset(place) + k.index0.offset(place, column, k.fault) +
                     k.index1.offset(place, column, k.fault) +
                     k.index2.offset(place, column, k.fault) +
                     k.index3.offset(place, column, k.fault);
  k.finish(place, column, k.source.template load<1>(offset, column));
}
