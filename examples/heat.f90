! Heat flow in a plate, by 200 Jacobi sweeps over 256 x 256 inner points. A point takes three
! additions and a multiplication, so that is exactly 52,428,800 FLOPs.
!
!     gfortran -O2 -g heat.f90 -o heat && flopscope run ./heat
program heat
  implicit none
  integer, parameter :: n = 256, sweeps = 200
  double precision, save :: a(0:n + 1, 0:n + 1), b(0:n + 1, 0:n + 1)
  integer :: pair

  a = 0
  a(0, :) = 100
  b = a
  do pair = 1, sweeps/2
    call sweep(a, b)
    call sweep(b, a)
  end do
  print '(a, i0)', 'beside the hot edge: ', int(a(1, n/2))

contains

  subroutine sweep(old, new)
    double precision, intent(in) :: old(0:n + 1, 0:n + 1)
    double precision, intent(inout) :: new(0:n + 1, 0:n + 1)
    integer :: i, j

    do j = 1, n
      do i = 1, n
        new(i, j) = 0.25d0*(old(i - 1, j) + old(i + 1, j) + old(i, j - 1) + old(i, j + 1))
      end do
    end do
  end subroutine sweep

end program heat
