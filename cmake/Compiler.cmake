# Rejects a compiler that is too old, before its first compile error hides the cause.
set(batch_min_version_GNU 16)
set(batch_min_version_Clang 22)
if(CMAKE_CXX_COMPILER_VERSION VERSION_LESS "${batch_min_version_${CMAKE_CXX_COMPILER_ID}}")
  message(FATAL_ERROR
    "batchctl needs GCC ${batch_min_version_GNU} or Clang ${batch_min_version_Clang}, but ${CMAKE_CXX_COMPILER} is "
    "version ${CMAKE_CXX_COMPILER_VERSION}. Set CXX to a newer compiler, and configure again with --fresh. "
    "docs/install.md shows how to get one.")
endif()

# batch_enable_reflection(TARGET) compiles TARGET as C++26 with reflection, which only GCC has. clang-tidy cannot
# parse such code, so TARGET is left out of compile_commands.json.
function(batch_enable_reflection target)
  set_target_properties(${target} PROPERTIES CXX_STANDARD 26 EXPORT_COMPILE_COMMANDS OFF)
  target_compile_options(${target} PRIVATE -freflection)
endfunction()
