# batch_embed_files(TARGET DIRECTORY) lets TARGET include "embedded.inc", which lists each file of src/DIRECTORY as
# {name, content}. A change to one of these files reconfigures the build.
function(batch_embed_files target directory)
  file(GLOB files CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/src/${directory}/*")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${files})
  foreach(path ${files})
    cmake_path(GET path FILENAME name)
    file(READ "${path}" hex_content HEX)
    string(REGEX REPLACE "(..)" "\\\\x\\1" escaped "${hex_content}")
    string(APPEND entries "{\"${name}\", \"${escaped}\"},\n")
  endforeach()
  file(CONFIGURE OUTPUT "${PROJECT_BINARY_DIR}/embedded/embedded.inc" CONTENT "${entries}")
  target_include_directories(${target} PRIVATE "${PROJECT_BINARY_DIR}/embedded")
endfunction()
