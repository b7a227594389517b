if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|aarch64)$")
  add_library(flopscope_selfcheck SHARED "${CMAKE_SYSTEM_PROCESSOR}.c")
else()
  add_library(flopscope_selfcheck SHARED portable.c)
endif()

# Assemblers before binutils 2.38 lack AVX512-FP16.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  include(CheckCSourceCompiles)
  check_c_source_compiles(
    "int main(void) { __asm__(\"vaddph %zmm0, %zmm0, %zmm0\"); }" FLOPSCOPE_ASSEMBLES_FP16)
  if(FLOPSCOPE_ASSEMBLES_FP16)
    target_compile_definitions(flopscope_selfcheck PRIVATE ASSEMBLES_FP16)
  endif()
endif()
