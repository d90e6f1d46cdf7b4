// cuBLASLt's matmul and cuDNN's convolution, as their manuals define them.
#include "tests/mock_cuda/Mock.h"

#include <array>
#include <atomic>
#include <cstdint>
#include <cstring>
#include <utility>

namespace {

using mock::require;

/// Column-major.
struct Layout {
  int64_t rows, columns, leading, stride = 0;
  int32_t batch = 1;

  float *in(const void *address) const {
    return reinterpret_cast<float *>(
        mock::reach(address, sizeof(float) * ((batch - 1) * stride + (columns - 1) * leading + rows)));
  }
};

/// Channel-last. A filter's `n` is its output channels.
struct Tensor {
  int n, c, h, w;

  size_t at(int image, int y, int x) const { return ((static_cast<size_t>(image) * h + y) * w + x) * c; }
  float *in(const void *address) const {
    return reinterpret_cast<float *>(mock::reach(address, sizeof(float) * at(n, 0, 0)));
  }
};

struct Convolution {
  std::array<int, 2> padding, stride, dilation;
  int groups = 1, math = 0;

  int sizeAfter(size_t axis, int size, int taps) const {
    return 1 + (size + 2 * padding[axis] - (taps - 1) * dilation[axis] - 1) / stride[axis];
  }
};

std::atomic<int> convolutions = 0;

struct Context {
  void *stream;
};

template <typename Object>
int create(Object **made, Object value = {}) {
  *made = new Object(value);
  return 0;
}

template <typename Object>
int destroy(Object *object) {
  delete object;
  return 0;
}

float sumAt(const Tensor &x, const float *input, const Tensor &w, const float *filter, const Convolution &how,
            int image, int row, int column, int output) {
  const int firstChannel = output / (w.n / how.groups) * w.c;
  float sum = 0;
  for (int r = 0; r < w.h; ++r)
    for (int s = 0; s < w.w; ++s) {
      const int top = row * how.stride[0] + r * how.dilation[0] - how.padding[0],
                left = column * how.stride[1] + s * how.dilation[1] - how.padding[1];
      for (int c = 0; c < w.c && top >= 0 && top < x.h && left >= 0 && left < x.w; ++c)
        sum += input[x.at(image, top, left) + firstChannel + c] * filter[w.at(output, r, s) + c];
    }
  return sum;
}

} // namespace

// NOLINTBEGIN(readability-identifier-naming): these are NVIDIA's names.
extern "C" {

int cublasLtCreate(Context **handle) { return create(handle); }
int cublasLtDestroy(Context *handle) { return destroy(handle); }
int cublasLtMatmulDescCreate(int **operation, int compute, int scale) {
  return (compute != 68 && (compute != 77 || !std::getenv("MOCK_CUDA_MAY_ROUND"))) || scale != 0 || create(operation);
}
int cublasLtMatmulDescDestroy(int *operation) { return destroy(operation); }
int cublasLtMatmulPreferenceCreate(int **wishes) { return create(wishes); }
int cublasLtMatmulPreferenceDestroy(int *wishes) { return destroy(wishes); }
int cublasLtMatmulPreferenceSetAttribute(int *, int which, const void *, size_t bytes) {
  return bytes != (which == 1 ? 8 : 4);
}
int cublasLtMatrixLayoutDestroy(Layout *layout) { return destroy(layout); }

int cublasLtMatrixLayoutCreate(Layout **layout, int type, int64_t rows, int64_t columns, int64_t leading) {
  return type != 0 || rows < 1 || columns < 1 || leading < rows || create(layout, {rows, columns, leading});
}

int cublasLtMatrixLayoutSetAttribute(Layout *layout, int which, const void *value, size_t bytes) {
  require(which == 5 ? bytes == 4 : which == 6 && bytes == 8, "a batch count is 32 bits, and its stride 64");
  std::memcpy(which == 5 ? static_cast<void *>(&layout->batch) : &layout->stride, value, bytes);
  return 0;
}

int cublasLtMatmulAlgoGetHeuristic(Context *, int *, Layout *, Layout *, Layout *, Layout *, int *, int, void *,
                                   int *found) {
  *found = static_cast<int>(mock::setting("ALGORITHMS", 1));
  return 0;
}

int cublasLtMatmul(Context *, int *, const float *alpha, const void *a, const Layout *first, const void *b,
                   const Layout *second, const float *beta, const void *, const Layout *, void *d, const Layout *third,
                   const void *, void *workspace, size_t bytes, void *stream) {
  require(*alpha == 1 && *beta == 0 && first->columns == second->rows && third->rows == first->rows &&
              third->columns == second->columns,
          "the matrices must fit");
  mock::enqueue(stream, [=, x = *first, y = *second, z = *third] {
    mock::reach(workspace, bytes);
    const float *left = x.in(a), *right = y.in(b);
    float *result = z.in(d);
    for (int64_t each = 0; each < z.batch; ++each)
      for (int64_t column = 0; column < z.columns; ++column)
        for (int64_t row = 0; row < z.rows; ++row) {
          double sum = 0; // One running float would lose more on a long sum than the tests allow.
          for (int64_t k = 0; k < x.columns; ++k)
            sum += left[each * x.stride + k * x.leading + row] * right[each * y.stride + column * y.leading + k];
          result[each * z.stride + column * z.leading + row] = static_cast<float>(sum);
        }
  });
  return 0;
}

int cudnnCreate(Context **handle) { return create(handle); }
int cudnnDestroy(Context *handle) { return destroy(handle); }
int cudnnSetStream(Context *handle, void *stream) { return !(handle->stream = stream); }
int cudnnCreateTensorDescriptor(Tensor **tensor) { return create(tensor); }
int cudnnDestroyTensorDescriptor(Tensor *tensor) { return destroy(tensor); }
int cudnnCreateFilterDescriptor(Tensor **filter) { return create(filter); }
int cudnnDestroyFilterDescriptor(Tensor *filter) { return destroy(filter); }
int cudnnCreateConvolutionDescriptor(Convolution **how) { return create(how); }
int cudnnDestroyConvolutionDescriptor(Convolution *how) { return destroy(how); }
int cudnnSetConvolutionGroupCount(Convolution *how, int groups) { return (how->groups = groups) < 1; }
int cudnnSetConvolutionMathType(Convolution *how, int math) { return (how->math = math) > 3; }

int cudnnSetTensor4dDescriptor(Tensor *tensor, int format, int type, int n, int c, int h, int w) {
  *tensor = {n, c, h, w};
  return format != 1 || type != 0 || n < 1 || c < 1 || h < 1 || w < 1;
}

int cudnnSetFilter4dDescriptor(Tensor *filter, int type, int format, int k, int c, int h, int w) {
  return cudnnSetTensor4dDescriptor(filter, format, type, k, c, h, w);
}

int cudnnSetConvolution2dDescriptor(Convolution *how, int top, int left, int u, int v, int down, int across, int mode,
                                    int type) {
  *how = {{top, left}, {u, v}, {down, across}};
  return top < 0 || left < 0 || mode != 1 || type != 0;
}

/// For tests: how many cuDNN has run.
int mockConvolutions() { return convolutions; }

size_t cudnnGetCudartVersion() { return mock::setting("CUDNN", 13000); }

int cudnnGetConvolutionForwardAlgorithm_v7(Context *, Tensor *, Tensor *, Convolution *, Tensor *, int, int *found,
                                           int *ranked) {
  constexpr std::array kDeterministic{1, 0, 0, 0, 0, 0, 1};
  std::memcpy(ranked, kDeterministic.data(), sizeof kDeterministic);
  *found = static_cast<int>(mock::setting("ALGORITHMS", 1));
  return 0;
}

int cudnnGetConvolutionForwardWorkspaceSize(Context *, Tensor *, Tensor *, Convolution *, Tensor *, int,
                                            size_t *bytes) {
  *bytes = mock::setting("WORKSPACE", 4096);
  return 0;
}

int cudnnConvolutionForward(Context *handle, const float *alpha, const Tensor *from, const void *input,
                            const Tensor *taps, const void *filter, const Convolution *given, int, void *workspace,
                            size_t bytes, const float *beta, const Tensor *to, void *output) {
  require(given->math == 3 || std::getenv("MOCK_CUDA_MAY_ROUND"),
          "without CUDNN_FMA_MATH the factors would be rounded to TF32");
  require(*alpha == 1 && *beta == 0 && from->c == taps->c * given->groups && to->c == taps->n && to->n == from->n &&
              to->h == given->sizeAfter(0, from->h, taps->h) && to->w == given->sizeAfter(1, from->w, taps->w),
          "the tensors must fit");
  require(std::cmp_greater_equal(bytes, mock::setting("WORKSPACE", 4096)) && mock::reach(workspace, bytes),
          "cuDNN needs its workspace");
  ++convolutions;
  mock::enqueue(handle->stream, [=, x = *from, w = *taps, y = *to, how = *given] {
    const float *pixels = x.in(input), *weights = w.in(filter);
    float *next = y.in(output);
    for (int image = 0; image < y.n; ++image)
      for (int row = 0; row < y.h; ++row)
        for (int column = 0; column < y.w; ++column)
          for (int channel = 0; channel < y.c; ++channel)
            *next++ = sumAt(x, pixels, w, weights, how, image, row, column, channel);
  });
  return 0;
}
}
// NOLINTEND(readability-identifier-naming)
