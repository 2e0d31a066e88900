# Gives batchctl and the shared library a private copy of the compiler's libstdc++, since Debian 12 has an older one.
# Linking it statically would put two runtimes in the process: Debian's C++ libraries load the shared one.
include(GNUInstallDirs)
separate_arguments(compiler_flags UNIX_COMMAND "${CMAKE_CXX_COMPILER_ARG1} ${CMAKE_CXX_FLAGS}")
execute_process(COMMAND "${CMAKE_CXX_COMPILER}" ${compiler_flags} -print-file-name=libstdc++.so
  OUTPUT_VARIABLE runtime OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
file(REAL_PATH "${runtime}" runtime)

# The compiler's own directory may hold other libraries, which must not override the system's.
set(runtime_directory "${PROJECT_BINARY_DIR}/runtime")
file(MAKE_DIRECTORY "${runtime_directory}")
file(COPY_FILE "${runtime}" "${runtime_directory}/libstdc++.so.6" ONLY_IF_DIFFERENT)
add_custom_target(batch_runtime ALL DEPENDS "${runtime_directory}/stripped")
add_custom_command(OUTPUT "${runtime_directory}/stripped" DEPENDS "${runtime}"
  COMMAND "${CMAKE_STRIP}" --strip-unneeded -o "${runtime_directory}/stripped" "${runtime}")
install(FILES "${runtime_directory}/stripped" RENAME libstdc++.so.6 DESTINATION "${CMAKE_INSTALL_LIBDIR}/batchctl")

file(RELATIVE_PATH bin_to_lib "${CMAKE_INSTALL_FULL_BINDIR}" "${CMAKE_INSTALL_FULL_LIBDIR}")
set_target_properties(batchctl PROPERTIES INSTALL_RPATH "$ORIGIN/${bin_to_lib}/batchctl")
set_target_properties(batch_shared PROPERTIES INSTALL_RPATH "$ORIGIN/batchctl")
foreach(target batchctl batch_shared)
  set_target_properties(${target} PROPERTIES BUILD_RPATH "${runtime_directory}")
  # DT_RPATH, unlike DT_RUNPATH, also has priority over an older libstdc++ in LD_LIBRARY_PATH.
  target_link_options(${target} PRIVATE LINKER:--disable-new-dtags)
endforeach()
