program padded
  use flopscope
  use, intrinsic :: iso_c_binding, only: c_long
  implicit none
  interface
    subroutine adds(count) bind(c)
      import :: c_long
      integer(c_long), value :: count
    end subroutine
  end interface
  character(len=40) :: name = "solve"

  call flopscope_begin(name)
  call adds(1000_c_long)
  !$omp parallel num_threads(2)
  call adds(100_c_long)
  !$omp end parallel
  call flopscope_thread_begin("own ")
  call adds(30_c_long)
  call flopscope_thread_end("own")
  call flopscope_end("solve")
end program
