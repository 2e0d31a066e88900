add_library(faults MODULE faults.cpp)
# With either macro, the libc headers would define or rename the functions that faults.cpp interposes.
target_compile_options(faults PRIVATE -U_FORTIFY_SOURCE -U_FILE_OFFSET_BITS)
