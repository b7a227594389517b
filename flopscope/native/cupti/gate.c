#include "gate.h"

#include "cpu_counter.h"

static _Thread_local bool busy;
static _Thread_local const struct flopscope_counter *muted;

bool has_claim(void) {
    return busy;
}

static void step_in(CUcontext context) {
    busy = true;
    muted = mute();
    driver.cuCtxPushCurrent(context);
}

static void step_out(void) {
    CUcontext context;
    driver.cuCtxPopCurrent(&context);
    unmute(muted);
    busy = false;
}

bool claim(struct session *session) {
    while (session->claimed || session->draining_until)
        await();
    CUcontext context = session->context;
    session->claimed = context != NULL;
    while (session->launching)
        await();
    unlock();
    if (context)
        step_in(context);
    return context != NULL;
}

void release(struct session *session) {
    step_out();
    lock();
    session->claimed = false;
    wake();
    unlock();
}

void wait_at_gate(struct session *session) {
    while (session->claimed || (session->draining_until && now() < session->draining_until)) {
        if (session->claimed) {
            await();
        } else {
            unlock();
            pause_for(MILLISECOND / 5);
            lock();
        }
    }
    session->drain_interrupted = true;
}

bool claim_when_idle(struct session *session, int64_t patience) {
    while (session->claimed)
        await();
    CUcontext context = session->captures ? NULL : session->context;
    if (!context) {
        unlock();
        return false;
    }
    session->draining_until = now() + patience;
    session->drain_interrupted = false;
    while (session->launching)
        await();
    bool idle = !session->drain_interrupted;
    unlock();
    step_in(context);
    if (idle)
        driver.cuCtxSynchronize();
    lock();
    session->draining_until = 0;
    session->claimed = idle = !session->drain_interrupted;
    wake();
    unlock();
    if (!idle)
        step_out();
    return idle;
}
