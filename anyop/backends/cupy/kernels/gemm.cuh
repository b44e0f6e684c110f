// Convolutions and matrix products as one implicit GEMM: a row is a window, and the depth runs
// over its taps and then its channels.

// Arithmetic. A word is what shared memory holds, and what one instruction multiplies.

template <class T> struct Scalars {
  INLINE static T word(T x) { return x; }
  INLINE static T accumulate(T x, T weight, T sum) { return multiply_add(x, weight, sum); }
};

// Four 8-bit codes in a word. FLIP makes unsigned codes signed, by taking 128 off each.
template <unsigned FLIP> struct Quads {
  INLINE static int word(int x) { return x ^ FLIP; }
  INLINE static int accumulate(int x, int weight, int sum) { return __dp4a(x, weight, sum); }
};

// Weights of BITS bits each, which are made real on their way into shared memory. `codes` is
// [byte of the depth, column], and `scales` and `zero_points` are [block, column].
template <int BITS, class Scale, class Zero> struct BlockWeights {
  unsigned char* codes;
  Scale* scales;
  Zero* zero_points;
  Size block_size;
  int columns, zero_point_block_step, zero_point_column_step;

  template <int N> INLINE Pack<float, N> load(const Place<2>& place, int column) const {
    constexpr int PER_BYTE = 8 / BITS;
    const int depth = place.at[1], shift = depth % PER_BYTE * BITS;
    int block = depth;
    block_size.split(block);
    const auto bytes = Pack<unsigned char, N>::at(codes + depth / PER_BYTE * columns + column);
    const auto factors = Pack<Scale, N>::at(scales + block * columns + column);
    Pack<float, N> weights;
#pragma unroll
    for (int lane = 0; lane < N; ++lane) {
      const int at = block * zero_point_block_step + (column + lane) * zero_point_column_step;
      const float code = bytes[lane] >> shift & ((1 << BITS) - 1);
      weights[lane] = (code - float(Pack<Zero, 1>::at(zero_points + at)[0])) * factors[lane];
    }
    return weights;
  }
};

// Schedule. A block makes a tile of ROWS by COLUMNS sums, SLAB words of depth at a time. While it
// multiplies one slab from shared memory, the next is on its way into registers.

constexpr int SLAB = 16;

template <class K> struct Gemm {
  using Word = typename K::Head;
  using Quad = Pack<Word, 4>;
  using Origin = Position<K::SPATIAL>;
  static constexpr int ROWS = K::TILE_ROWS, COLUMNS = K::TILE_COLUMNS;
  // A thread's sums are DOWN by ACROSS squares of 4 by 4, spread out so that the threads of a warp
  // read adjacent quads of shared memory.
  static constexpr int DOWN = ROWS * COLUMNS > 16 * THREADS ? 2 : 1;
  static constexpr int ACROSS = ROWS * COLUMNS / (16 * THREADS * DOWN);
  static constexpr int THREADS_ACROSS = COLUMNS / (4 * ACROSS);
  // The threads that load one line of a slab, and the lines that each of them loads.
  static constexpr int X_THREADS = SLAB / K::CHANNEL_LANES, X_LINES = ROWS * X_THREADS / THREADS;
  static constexpr int W_THREADS = COLUMNS / K::LANES;
  static constexpr int W_LINES = (SLAB * W_THREADS + THREADS - 1) / THREADS;

  struct alignas(16) Slab {
    Word x[SLAB][ROWS + 4];  // the 4 spread a transposing store over more banks
    Word weights[SLAB][COLUMNS];
  };

  const K& k;
  int first_row, first_column, matrix, end;
  Pack<Word, K::CHANNEL_LANES> x[X_LINES];
  Pack<Word, K::LANES> weights[W_LINES];
  Quad sums[4 * DOWN][ACROSS];

  INLINE static int x_row(int line) { return (threadIdx.x + line * THREADS) / X_THREADS; }
  INLINE static int x_depth() { return threadIdx.x % X_THREADS * K::CHANNEL_LANES; }
  INLINE static int w_depth(int line) { return (threadIdx.x + line * THREADS) / W_THREADS; }
  INLINE static int w_column() { return threadIdx.x % W_THREADS * K::LANES; }
  INLINE static int sum_row(int i) { return threadIdx.x / THREADS_ACROSS * 4 + i * ROWS / DOWN; }
  INLINE static int sum_column(int j) {
    return threadIdx.x % THREADS_ACROSS * 4 + j * COLUMNS / ACROSS;
  }

  // From global memory into registers. Past the end of the depth, both factors are zero.
  template <class T> INLINE void fetch(int start, const Origin* origins, T padding) {
    int index = start + x_depth();
    const bool is_inside = index < end;
    const int channel = k.channels.split(index);
    const Origin tap = k.windows.tap(index);
#pragma unroll
    for (int line = 0; line < X_LINES; ++line) {
      x[line] = {};
      if (is_inside)
        x[line] = under<K::CHANNEL_LANES>(k, origins[x_row(line)], tap, channel, padding)
                      .template to<Word>();
    }
#pragma unroll
    for (int line = 0; line < W_LINES; ++line) {
      const int depth = start + w_depth(line), column = first_column + w_column();
      weights[line] = {};
      if (w_depth(line) < SLAB && depth < end && column < k.columns)
        weights[line] = k.weights.template load<K::LANES>(Place<2>{{matrix, depth}}, column)
                            .template to<Word>();
    }
  }

  INLINE void share(Slab& slab) const {
#pragma unroll
    for (int line = 0; line < X_LINES; ++line)
#pragma unroll
      for (int lane = 0; lane < K::CHANNEL_LANES; ++lane)
        slab.x[x_depth() + lane][x_row(line)] = K::Product::word(x[line][lane]);
#pragma unroll
    for (int line = 0; line < W_LINES; ++line)
      if (w_depth(line) < SLAB)
        Pack<Word, K::LANES>::at(&slab.weights[w_depth(line)][w_column()]) = weights[line];
  }

  INLINE void multiply(Slab& slab) {
#pragma unroll 4
    for (int depth = 0; depth < SLAB; ++depth) {
      Quad left[DOWN], right[ACROSS];
#pragma unroll
      for (int i = 0; i < DOWN; ++i) left[i] = Quad::at(&slab.x[depth][sum_row(i)]);
#pragma unroll
      for (int j = 0; j < ACROSS; ++j) right[j] = Quad::at(&slab.weights[depth][sum_column(j)]);
#pragma unroll
      for (int i = 0; i < 4 * DOWN; ++i)
#pragma unroll
        for (int j = 0; j < 4 * ACROSS; ++j) {
          Word& sum = sums[i][j / 4][j % 4];
          sum = K::Product::accumulate(left[i / 4][i % 4], right[j / 4][j % 4], sum);
        }
    }
  }

  // The result's rows are those of each matrix in turn, and that again for each part of the depth.
  INLINE void finish(int rows_before) const {
#pragma unroll
    for (int i = 0; i < 4 * DOWN; ++i) {
      const int row = first_row + sum_row(i / 4) + i % 4;
      if (row >= k.height) continue;
      const auto place = k.shape.place(rows_before + row);
#pragma unroll
      for (int j = 0; j < 4 * ACROSS; j += K::LANES) {
        const int column = first_column + sum_column(j / 4) + j % 4;
        Pack<Word, K::LANES> head;
#pragma unroll
        for (int lane = 0; lane < K::LANES; ++lane) head[lane] = sums[i][j / 4][j % 4 + lane];
        if (column < k.columns) k.finish(place, column, head);
      }
    }
  }
};

template <class K> INLINE void gemm(const K& k) {
  using Tile = Gemm<K>;
  __shared__ typename Tile::Slab slabs[2];
  __shared__ typename Tile::Origin origins[Tile::ROWS];

  Tile tile = {k};
  int index = blockIdx.x;
  tile.first_column = k.tiles_across.split(index) * Tile::COLUMNS;
  tile.first_row = k.tiles_down.split(index) * Tile::ROWS;
  const int rows_before = index * k.height;
  tile.matrix = k.matrices.split(index);
  int start = index * k.part;
  tile.end = minimum(start + k.part, k.depth);

  if (threadIdx.x < Tile::ROWS) {  // rows past the end repeat the last, and are not stored
    const int row = minimum(tile.first_row + int(threadIdx.x), k.height - 1);
    origins[threadIdx.x] = k.windows.origin(row, k.source.steps[1]);
    origins[threadIdx.x].offset += tile.matrix * k.source.steps[0];
  }
  __syncthreads();

  const auto padding = *k.padding;
  tile.fetch(start, origins, padding);
  for (int turn = 0; start < tile.end; turn ^= 1) {
    tile.share(slabs[turn]);
    __syncthreads();
    start += SLAB;
    tile.fetch(start, origins, padding);
    tile.multiply(slabs[turn]);
  }
  tile.finish(rows_before);
}
