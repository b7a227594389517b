if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|aarch64)$")
  set(ceilings "${CMAKE_SYSTEM_PROCESSOR}.c")
else()
  set(ceilings portable.c)
endif()

add_library(flopscope_kernels SHARED "${ceilings}" workloads.c)
# A ceiling must not depend on the build type.
target_compile_options(flopscope_kernels PRIVATE -O3 -ffp-contract=fast -fno-math-errno -fopenmp-simd)
target_link_libraries(flopscope_kernels PRIVATE m)

# Assemblers before binutils 2.38 lack AVX512-FP16.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  include(CheckCSourceCompiles)
  check_c_source_compiles(
    "int main(void) { __asm__(\"vaddph %zmm0, %zmm0, %zmm0\"); }" FLOPSCOPE_ASSEMBLES_FP16)
  if(FLOPSCOPE_ASSEMBLES_FP16)
    target_compile_definitions(flopscope_kernels PRIVATE ASSEMBLES_FP16)
  endif()
endif()
