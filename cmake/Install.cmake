# Install rules for `cmake --install`, and package settings for `cpack`.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)
set(generated_directory "${PROJECT_BINARY_DIR}/install")
file(MAKE_DIRECTORY "${generated_directory}")

install(TARGETS batchctl)
install(TARGETS batch_shared EXPORT batch)
install(DIRECTORY include/batch TYPE INCLUDE)
install(FILES README.md ARCHITECTURE.md CHANGELOG.md LICENSE DESTINATION "${CMAKE_INSTALL_DATADIR}/doc/batchctl")
install(DIRECTORY docs DESTINATION "${CMAKE_INSTALL_DATADIR}/doc/batchctl")

set(package_directory "${CMAKE_INSTALL_LIBDIR}/cmake/batch")
install(EXPORT batch NAMESPACE batch:: FILE batch-targets.cmake DESTINATION "${package_directory}")
write_basic_package_version_file("${generated_directory}/batch-config-version.cmake" COMPATIBILITY SameMinorVersion)
install(FILES cmake/batch-config.cmake "${generated_directory}/batch-config-version.cmake"
  DESTINATION "${package_directory}")

# The paths in batch.pc are relative to its directory, so the file is valid under any prefix.
file(RELATIVE_PATH lib_to_include "${CMAKE_INSTALL_FULL_LIBDIR}" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
configure_file(cmake/batch.pc.in "${generated_directory}/batch.pc" @ONLY)
install(FILES "${generated_directory}/batch.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")

# batch_install_command_output(FILE DIRECTORY ARGUMENTS...) installs the output of `batchctl ARGUMENTS`
# as share/DIRECTORY/FILE.
add_custom_target(batch_printed ALL)
function(batch_install_command_output file directory)
  add_custom_command(OUTPUT "${generated_directory}/${file}"
    COMMAND batchctl ${ARGN} > "${generated_directory}/${file}" DEPENDS batchctl)
  target_sources(batch_printed PRIVATE "${generated_directory}/${file}")
  install(FILES "${generated_directory}/${file}" DESTINATION "${CMAKE_INSTALL_DATADIR}/${directory}")
endfunction()
batch_install_command_output(batchctl.1 man/man1 manual)
batch_install_command_output(batchctl bash-completion/completions completions bash)
batch_install_command_output(_batchctl zsh/site-functions completions zsh)
batch_install_command_output(batchctl.fish fish/vendor_completions.d completions fish)

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR DEB)
  set(CPACK_PACKAGE_NAME batchctl)
  set(CPACK_PACKAGE_CONTACT "The batchctl authors")
  set(CPACK_PACKAGE_DESCRIPTION "The command batchctl, and its C++ library with headers.")
  set(CPACK_STRIP_FILES ON)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION database)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "ca-certificates, tzdata")
  # batchctl uses an option added in libcurl 7.85, which dpkg-shlibdeps cannot detect from symbols.
  set(CPACK_DEBIAN_PACKAGE_DEPENDS "libcurl4 (>= 7.85)")
  include(CPack)
endif()
