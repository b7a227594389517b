! Region markers for Fortran. Compile this file with your own compiler, since module files do not
! carry over between compilers. With -DFLOPSCOPE_DISABLE the calls do nothing, and the library is
! not needed.
!
!     use flopscope
!     call flopscope_begin("solve")
!     ...
!     call flopscope_end("solve")
module flopscope
  use, intrinsic :: iso_c_binding, only: c_char, c_int, c_ptr, c_size_t
  implicit none
  private
  public :: flopscope_begin, flopscope_end, flopscope_thread_begin, flopscope_thread_end

#ifndef FLOPSCOPE_DISABLE
  interface
    function begin_n(name, length, thread_only) bind(c, name="flopscope_begin_n")
      import :: c_char, c_int, c_ptr, c_size_t
      character(kind=c_char), intent(in) :: name(*)
      integer(c_size_t), value :: length
      integer(c_int), value :: thread_only
      type(c_ptr) :: begin_n
    end function

    subroutine end_n(name, length) bind(c, name="flopscope_end_n")
      import :: c_char, c_size_t
      character(kind=c_char), intent(in) :: name(*)
      integer(c_size_t), value :: length
    end subroutine
  end interface
#endif

contains

  ! Counts every thread of this process. Trailing blanks are no part of a name.
  subroutine flopscope_begin(name)
    character(len=*), intent(in) :: name
#ifndef FLOPSCOPE_DISABLE
    type(c_ptr) :: kept
    kept = begin_n(name, len_trim(name, c_size_t), 0_c_int)
#endif
  end subroutine

  subroutine flopscope_end(name)
    character(len=*), intent(in) :: name
#ifndef FLOPSCOPE_DISABLE
    call end_n(name, len_trim(name, c_size_t))
#endif
  end subroutine

  ! Counts the calling thread alone.
  subroutine flopscope_thread_begin(name)
    character(len=*), intent(in) :: name
#ifndef FLOPSCOPE_DISABLE
    type(c_ptr) :: kept
    kept = begin_n(name, len_trim(name, c_size_t), 1_c_int)
#endif
  end subroutine

  subroutine flopscope_thread_end(name)
    character(len=*), intent(in) :: name
    call flopscope_end(name)
  end subroutine

end module
