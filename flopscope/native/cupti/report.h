/* The ledger as JSON, in the form that backends/gpu/report.py reads. All need the lock held. */
#ifndef FLOPSCOPE_CUPTI_REPORT_H
#define FLOPSCOPE_CUPTI_REPORT_H

#include "ledger.h"

/* The whole ledger, or with `only` a report whose total is that tally. The caller frees it. */
char *report_text(const struct tally *only);
/* Replaces this process's file in the launcher's folder, if there is a launcher. */
void report_publish(void);
/* For a forked child, which needs a file of its own. */
void report_reset(void);

#endif
