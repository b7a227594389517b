#include <flopscope.h>
#include <stdexcept>

extern "C" void adds(long count);

static void fail() {
    flopscope::region named_by_a_temporary(std::string("a name too long for a short string"));
    adds(10);
    throw std::runtime_error("unwinds");
}

int main() {
    flopscope::region outer("outer");
    try {
        fail();
    } catch (const std::runtime_error &) {
        flopscope::region own("own", flopscope::scope::thread);
        adds(200);
    }
    adds(3000);
}
