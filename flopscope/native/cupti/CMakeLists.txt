# Only headers are needed, from NVIDIA's wheels. The libraries are found at run time.
execute_process(
  COMMAND "${Python_EXECUTABLE}" -c "import nvidia.cu13 as c; print(';'.join(c.__path__), end='')"
  OUTPUT_VARIABLE wheels ERROR_QUIET)
# Not cached: an isolated build's folder is gone by the next build.
find_path(headers cupti_range_profiler.h PATHS ${wheels} PATH_SUFFIXES include
  NO_DEFAULT_PATH NO_CACHE)
if(NOT headers)
  message(STATUS "No CUPTI headers: the GPU bridge is left out")
  return()
endif()

# cupti_profiler_host.h is C, but includes C++'s <string> without using it.
file(WRITE "${CMAKE_CURRENT_BINARY_DIR}/empty/string" "")

add_library(flopscope_cupti MODULE
  bridge.c callbacks.c cards.c claims.c counting.c cubin.c exact.c graphs.c hash_table.c interpose.c
  launches.c ledger.c libraries.c metrics.c overlaps.c plan.c pm_sampling.c polling.c probe.c
  publish.c range.c sampled.c sass.c saver.c schedule.c session.c strata.c trace.c turns.c
  visits.c)
target_compile_definitions(flopscope_cupti PRIVATE _GNU_SOURCE)
target_include_directories(flopscope_cupti SYSTEM PRIVATE
  "${headers}" "${CMAKE_CURRENT_BINARY_DIR}/empty")
target_link_libraries(flopscope_cupti PRIVATE dl m pthread)
# Its thread, and the slots that it patches in other libraries, outlive any dlclose.
target_link_options(flopscope_cupti PRIVATE -Wl,-z,nodelete -Wl,-z,defs)
