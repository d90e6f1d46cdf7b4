// What the kernels need of CUDA.
#define HAS_F64

typedef signed char i8;
typedef long long i64;
typedef unsigned long long u64;

#define FUNCTION static __device__ inline
#define KERNEL(threads) extern "C" __global__ void __launch_bounds__(threads)
#define GLOBAL
#define LOCAL __shared__
#define BUFFER(name) char *name##_start
#define ADDRESS(name) name##_start
#define THREAD threadIdx.x
#define GROUP blockIdx.x
#define BARRIER() __syncthreads()
#define CLAIM(flag) (atomicExch((int *)(flag), 1) == 0)

#define f32_from_bits(x) __uint_as_float(x)
#define f32_bits(x) __float_as_uint(x)
#define f64_from_bits(x) __longlong_as_double((i64)(x))
#define f64_bits(x) ((u64)__double_as_longlong(x))
