cmake_minimum_required(VERSION 3.16)
project(app C CXX)

find_package(lanewise 0.1 REQUIRED)

add_executable(readme readme.c)
target_link_libraries(readme PRIVATE lanewise::lanewise)

foreach(language c cpp)
  add_executable(app-${language} app.${language})
  target_link_libraries(app-${language} PRIVATE lanewise::openmp)
endforeach()
