// cublasGemmEx as NVIDIA describes it: C = alpha op(A) op(B) + beta C, on column-major matrices.

enum { OP_T = 1, R_32F = 0, COMPUTE_32F = 68, COMPUTE_32F_FAST_16BF = 75, COMPUTE_32F_FAST_TF32 = 77, GEMM_DEFAULT = -1 };

// To the nearest float whose last `dropped` bits are zero.
static float rounded(float value, u32 dropped) {
  return dropped ? __uint_as_float((__float_as_uint(value) + (1u << (dropped - 1))) >> dropped << dropped) : value;
}

static float *matrix(u64 address, int rows, int columns, int leading) {
  if (rows < 1 || columns < 1 || leading < rows) fault("a leading dimension is too small", leading, rows);
  return reach<float>(address, (u64)leading * (columns - 1) + rows);
}

extern "C" int cublasCreate_v2(long *handle) { return *handle = device() + 1, SUCCESS; }

extern "C" int cublasGemmEx(long handle, int of_a, int of_b, int m, int n, int k, const float *alpha, u64 a_address,
                            int a_type, int lda, u64 b_address, int b_type, int ldb, const float *beta, u64 c_address,
                            int c_type, int ldc, int compute, int algorithm) {
  ENTER;
  if (handle != context) fault("this handle is another device's");
  if (a_type != R_32F || b_type != R_32F || c_type != R_32F || algorithm != GEMM_DEFAULT) fault("this is not emulated");
  if (compute != COMPUTE_32F && compute != COMPUTE_32F_FAST_16BF && compute != COMPUTE_32F_FAST_TF32) fault("a compute type", compute);
  count_launch();
  u32 dropped = compute == COMPUTE_32F ? 0 : compute == COMPUTE_32F_FAST_TF32 ? 13 : 16;
  const float *a = of_a == OP_T ? matrix(a_address, k, m, lda) : matrix(a_address, m, k, lda);
  const float *b = of_b == OP_T ? matrix(b_address, n, k, ldb) : matrix(b_address, k, n, ldb);
  float *c = matrix(c_address, m, n, ldc);
  for (i64 column = 0; column < n; column++)
    for (i64 row = 0; row < m; row++) {
      float sum = 0, &result = c[column * ldc + row];
      for (i64 step = 0; step < k; step++)
        sum += rounded(a[of_a == OP_T ? row * lda + step : step * lda + row], dropped) *
               rounded(b[of_b == OP_T ? step * ldb + column : column * ldb + step], dropped);
      result = *alpha * sum + (*beta == 0 ? 0 : *beta * result);
    }
  return SUCCESS;
}
