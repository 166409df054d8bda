// The examples' algorithms in CUDA C++, without bounds checks, as peers for `language`.
#include <cuda_bf16.h>

using std::size_t;

extern "C" __global__ void __launch_bounds__(256)
saxpy(float a, const float* __restrict__ x, float* __restrict__ y, size_t n) {
    for (size_t i = blockIdx.x * size_t(256) + threadIdx.x; i < n; i += gridDim.x * size_t(256)) y[i] += a * x[i];
}

__device__ float warp_sum(float value) {
    for (int step = 16; step > 0; step /= 2) value += __shfl_xor_sync(~0u, value, step);
    return value;
}

// For blocks of 256 threads.
__device__ float block_sum(float value) {
    __shared__ float scratch[8];
    value = warp_sum(value);
    if (threadIdx.x % 32 == 0) scratch[threadIdx.x / 32] = value;
    __syncthreads();
    value = scratch[threadIdx.x % 8];
    __syncthreads();
    for (int step = 4; step > 0; step /= 2) value += __shfl_xor_sync(~0u, value, step);
    return value;
}

extern "C" __global__ void __launch_bounds__(256) sum(const float* __restrict__ x, float* total, size_t n) {
    size_t first = blockIdx.x * size_t(256) + threadIdx.x;
    float own = 0;
    for (size_t i = first; i < n / 4; i += gridDim.x * size_t(256)) {
        float4 v = reinterpret_cast<const float4*>(x)[i];
        own += (v.x + v.y) + (v.z + v.w);
    }
    if (first < n % 4) own += x[n / 4 * 4 + first];
    own = block_sum(own);
    if (threadIdx.x == 0) atomicAdd(total, own);
}

extern "C" __global__ void __launch_bounds__(256)
transpose(const float* __restrict__ x, float* __restrict__ y, size_t height, size_t width) {
    __shared__ float staged[32][33];
    size_t top = blockIdx.y * size_t(32), left = blockIdx.x * size_t(32);
    for (int turn = 0; turn < 4; ++turn) {
        int row = threadIdx.y + 8 * turn;
        bool inside = left + row < height && top + threadIdx.x < width;
        staged[row][threadIdx.x] = inside ? x[(left + row) * width + top + threadIdx.x] : 0.0f;
    }
    __syncthreads();
    for (int turn = 0; turn < 4; ++turn) {
        int row = threadIdx.y + 8 * turn;
        if (top + row < width && left + threadIdx.x < height) y[(top + row) * height + left + threadIdx.x] = staged[threadIdx.x][row];
    }
}

extern "C" __global__ void __launch_bounds__(256)
histogram(const unsigned char* __restrict__ x, unsigned* counts, size_t n) {
    __shared__ unsigned local[256];
    local[threadIdx.x] = 0;
    __syncthreads();
    size_t first = blockIdx.x * size_t(256) + threadIdx.x;
    for (size_t i = first; i < n / 16; i += gridDim.x * size_t(256)) {
        uint4 v = reinterpret_cast<const uint4*>(x)[i];
        unsigned words[] = {v.x, v.y, v.z, v.w};
        for (int byte = 0; byte < 16; ++byte) atomicAdd(&local[words[byte / 4] >> byte % 4 * 8 & 255], 1);
    }
    if (first < n % 16) atomicAdd(&local[x[n / 16 * 16 + first]], 1);
    __syncthreads();
    atomicAdd(&counts[threadIdx.x], local[threadIdx.x]);
}

union Eight {
    uint4 bits;
    __nv_bfloat162 pairs[4];
    __device__ Eight(uint4 bits) : bits(bits) {}
    __device__ float2 pair(int at) const { return __bfloat1622float2(pairs[at]); }
};

extern "C" __global__ void __launch_bounds__(256) add_rms_norm(
    const uint4* __restrict__ x, const uint4* __restrict__ weight, uint4* __restrict__ residual, uint4* __restrict__ y,
    float epsilon, size_t width) {
    extern __shared__ uint4 kept[];
    size_t start = blockIdx.x * width;
    float squares = 0;
    for (size_t column = threadIdx.x; column < width; column += 256) {
        Eight sum = residual[start + column], more = x[start + column];
        for (int at = 0; at < 4; ++at) {
            sum.pairs[at] = __floats2bfloat162_rn(sum.pair(at).x + more.pair(at).x, sum.pair(at).y + more.pair(at).y);
            squares = fmaf(sum.pair(at).y, sum.pair(at).y, fmaf(sum.pair(at).x, sum.pair(at).x, squares));
        }
        residual[start + column] = kept[column] = sum.bits;
    }
    float scale = rsqrtf(block_sum(squares) / (8 * width) + epsilon);
    for (size_t column = threadIdx.x; column < width; column += 256) {
        Eight sum = kept[column], by = weight[column];
        for (int at = 0; at < 4; ++at)
            sum.pairs[at] = __floats2bfloat162_rn(sum.pair(at).x * scale * by.pair(at).x, sum.pair(at).y * scale * by.pair(at).y);
        y[start + column] = sum.bits;
    }
}

extern "C" __global__ void __launch_bounds__(128) append(
    const uint4* __restrict__ qkv, const int* __restrict__ slots, uint4* __restrict__ keys, uint4* __restrict__ values,
    size_t width, unsigned page_tokens, unsigned head_len) {
    if (slots[blockIdx.x] < 0) return;
    unsigned slot = slots[blockIdx.x];
    const uint4* key = qkv + (3 * size_t(blockIdx.x) + 1) * width;
    size_t page = slot / page_tokens * page_tokens * width;
    for (unsigned column = threadIdx.x; column < width; column += 128) {
        size_t at = page + (column / head_len * page_tokens + slot % page_tokens) * head_len + column % head_len;
        keys[at] = key[column];
        values[at] = key[width + column];
    }
}

extern "C" __global__ void __launch_bounds__(256)
matmul(const float* __restrict__ a, const float* __restrict__ b, float* __restrict__ c, size_t m, size_t depth, size_t n) {
    __shared__ __align__(16) float a_slice[16][68], b_slice[16][68];
    size_t top = blockIdx.y * size_t(64), left = blockIdx.x * size_t(64);
    int row = threadIdx.x / 16 * 4, column = threadIdx.x % 16 * 4;
    float sums[4][4] = {};
    for (size_t start = 0; start < depth; start += 16) {
        for (int turn = 0; turn < 4; ++turn) {
            unsigned i = threadIdx.x + 256 * turn;
            a_slice[i % 16][i / 16] = top + i / 16 < m && start + i % 16 < depth ? a[(top + i / 16) * depth + start + i % 16] : 0.0f;
            b_slice[i / 64][i % 64] = start + i / 64 < depth && left + i % 64 < n ? b[(start + i / 64) * n + left + i % 64] : 0.0f;
        }
        __syncthreads();
#pragma unroll
        for (int k = 0; k < 16; ++k)
            for (int i = 0; i < 4; ++i)
                for (int j = 0; j < 4; ++j) sums[i][j] = fmaf(a_slice[k][row + i], b_slice[k][column + j], sums[i][j]);
        __syncthreads();
    }
    for (int i = 0; i < 4; ++i)
        for (int j = 0; j < 4; ++j)
            if (top + row + i < m && left + column + j < n) c[(top + row + i) * n + left + column + j] = sums[i][j];
}
