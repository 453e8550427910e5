// The CUB calls that the benchmarks compare with. Each queues its work on the default stream.
// Called with no scratch memory, a function only reports how much it needs.
#include <cub/device/device_for.cuh>
#include <cub/device/device_reduce.cuh>
#include <cub/device/device_scan.cuh>
#include <cub/device/device_segmented_scan.cuh>
#include <cub/device/device_select.cuh>
#include <cuda/iterator>

extern "C" int version() { return CCCL_VERSION; }

extern "C" int segmented_sum(void* scratch, size_t* bytes, const float* in, float* out,
                             const int* offsets, long long segments) {
    return cub::DeviceSegmentedScan::InclusiveSegmentedSum(scratch, *bytes, in, out, offsets, offsets + 1, segments);
}

extern "C" int sum_by_key(void* scratch, size_t* bytes, const float* in, float* out, const int* keys, long long rows) {
    return cub::DeviceScan::InclusiveSumByKey(scratch, *bytes, keys, in, out, int(rows));
}

struct Saxpy {
    const float* x;
    float* y;
    __device__ void operator()(int i) const { y[i] = 2.0f * x[i] + y[i]; }
};

extern "C" int saxpy(void* scratch, size_t* bytes, const float* x, float* y, long long rows) {
    return cub::DeviceFor::Bulk(scratch, *bytes, int(rows), Saxpy{x, y});
}

struct Product {
    const float *x, *y;
    __device__ float operator()(int i) const { return x[i] * y[i]; }
};

extern "C" int dot(void* scratch, size_t* bytes, const float* x, const float* y, float* out, long long rows) {
    const auto products = cuda::make_transform_iterator(cuda::counting_iterator<int>(0), Product{x, y});
    return cub::DeviceReduce::Sum(scratch, *bytes, products, out, int(rows));
}

struct IsPositive {
    __device__ bool operator()(float x) const { return x > 0; }
};

extern "C" int positives(void* scratch, size_t* bytes, const float* in, float* out, int* count, long long rows) {
    return cub::DeviceSelect::If(scratch, *bytes, in, out, count, int(rows), IsPositive{});
}

extern "C" int reduce_by_key(void* scratch, size_t* bytes, const float* in, float* out, const int* keys,
                             int* firsts, int* count, long long rows) {
    return cub::DeviceReduce::ReduceByKey(scratch, *bytes, keys, firsts, in, out, count, cuda::std::plus<>{}, int(rows));
}
