// What all kernels share: element types, index arithmetic and strided memory.
// A kernel is a function template over K, a generated struct that holds its arguments, its
// compile-time settings and `finish`, which sends results through the traced epilogue to memory.

#define INLINE __device__ __forceinline__
// Without the 1, the compiler may spill registers to fit more blocks on a multiprocessor.
#define KERNEL extern "C" __global__ void __launch_bounds__(THREADS, 1)

using U64 = unsigned long long;

constexpr int THREADS = 256;  // in every block

#ifdef __CUDACC__  // <cuda_fp16.h> does the same, but is not part of NVRTC
INLINE float half_to_float(unsigned short bits) {
  float x;
  asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
  return x;
}
INLINE unsigned short float_to_half(float x) {
  unsigned short bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
  return bits;
}
#endif

// Only storage: all arithmetic is in float.
struct Half {
  unsigned short bits;
  Half() = default;
  INLINE explicit Half(float x) : bits(float_to_half(x)) {}
  INLINE operator float() const { return half_to_float(bits); }
};

// NaN if either is.
template <class T> INLINE T maximum(T a, T b) { return a > b || a != a ? a : b; }
template <class T> INLINE T minimum(T a, T b) { return a < b || a != a ? a : b; }

// Adjacent elements, which one instruction of up to 16 bytes loads or stores.
template <class T, int N> struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Pack {
  T lanes[N];

  INLINE T& operator[](int lane) { return lanes[lane]; }
  INLINE const T& operator[](int lane) const { return lanes[lane]; }

  INLINE static Pack& at(T* first) {
    return *static_cast<Pack*>(__builtin_assume_aligned(first, alignof(Pack)));
  }
  INLINE static Pack all(T value) {
    Pack pack;
#pragma unroll
    for (int lane = 0; lane < N; ++lane) pack[lane] = value;
    return pack;
  }
  template <class To> INLINE Pack<To, N> to() const {
    Pack<To, N> pack;
#pragma unroll
    for (int lane = 0; lane < N; ++lane) pack[lane] = To(lanes[lane]);
    return pack;
  }
};

// A length, with the multiplier that divides by it.
struct Size {
  int value;
  unsigned multiplier, shift;

  // Returns index % value, and leaves index / value.
  INLINE int split(int& index) const {
    const int whole = index;
    index = (__umulhi(whole, multiplier) + whole) >> shift;
    return whole - index * value;
  }
};

// A row, as an index along each of the axes before the last.
template <int RANK> struct Place {
  int at[RANK];
};

template <int RANK> struct Shape {
  Size sizes[RANK];

  INLINE Place<RANK> place(int row) const {
    Place<RANK> place;
#pragma unroll
    for (int axis = RANK - 1; axis > 0; --axis) place.at[axis] = sizes[axis].split(row);
    place.at[0] = row;
    return place;
  }
};

// How the last axis lies: aligned for packs, one element repeated, or at any step.
enum Columns { PACKED, SAME, STRIDED };

template <class T, int RANK, Columns COLUMNS> struct Tensor {
  T* data;
  int steps[RANK], step;

  INLINE int offset(const Place<RANK>& place) const {
    int offset = 0;
#pragma unroll
    for (int axis = 0; axis < RANK; ++axis) offset += place.at[axis] * steps[axis];
    return offset;
  }

  template <int N> INLINE Pack<T, N> load(int offset, int column) const {
    if constexpr (COLUMNS == PACKED) {
      return Pack<T, N>::at(data + offset + column);
    } else if constexpr (COLUMNS == SAME) {
      return Pack<T, N>::all(Pack<T, 1>::at(data + offset)[0]);
    } else {
      Pack<T, N> pack;
#pragma unroll
      for (int lane = 0; lane < N; ++lane)
        pack[lane] = Pack<T, 1>::at(data + offset + (column + lane) * step)[0];
      return pack;
    }
  }

  template <int N> INLINE Pack<T, N> load(const Place<RANK>& place, int column) const {
    return load<N>(offset(place), column);
  }

  template <class From, int N>
  INLINE void store(const Place<RANK>& place, int column, const Pack<From, N>& values) const {
    T* row = data + offset(place);
    if constexpr (COLUMNS == PACKED) {
      Pack<T, N>::at(row + column) = values.template to<T>();
    } else {
#pragma unroll
      for (int lane = 0; lane < N; ++lane)
        Pack<T, 1>::at(row + (column + lane) * step)[0] = T(values[lane]);
    }
  }
};

// Gives each thread LANES adjacent columns of one row. False for a thread past the end.
template <class K> INLINE bool claim(const K& k, int& row, int& column) {
  row = blockIdx.x * THREADS + threadIdx.x;
  column = k.packs.split(row) * K::LANES;
  return row < k.rows;
}

// Elementwise chains, which include quantisation and copies.
template <class K> INLINE void map(const K& k) {
  int row, column;
  if (!claim(k, row, column)) return;
  const auto place = k.shape.place(row);
  k.finish(place, column, k.source.template load<K::LANES>(place, column));
}

// start, start + step, and so on.
template <class K> INLINE void ramp(const K& k) {
  int row, column;
  if (!claim(k, row, column)) return;
  const long long value = k.start + static_cast<long long>(column) * k.step;
  k.finish(k.shape.place(row), column, Pack<long long, 1>::all(value));
}
