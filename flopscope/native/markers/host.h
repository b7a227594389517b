/* The markers as Python uses them. The exported half is declared in measure/regions/library.py. */
#ifndef FLOPSCOPE_MARKERS_HOST_H
#define FLOPSCOPE_MARKERS_HOST_H

void host_forget_after_fork(void);

#endif
