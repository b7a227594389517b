! A region in Fortran. Each call does 2 FLOPs for each of a million elements.
!
!     gfortran -O2 $(flopscope config --fortran-source) saxpy.f90 -o saxpy $(flopscope config --libs)
!     flopscope run ./saxpy
program saxpy
  use flopscope
  implicit none
  integer, parameter :: n = 1000000
  real, allocatable :: x(:), y(:)
  integer :: step

  allocate (x(n), y(n))
  call random_number(x)
  y = 0

  do step = 1, 100
    call flopscope_begin("saxpy")
    y = 1.5*x + y
    call flopscope_end("saxpy")
  end do

  print *, maxval(y)
end program
