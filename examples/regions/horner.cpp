// A region in C++. Horner's rule does 2 FLOPs for each of 1,000 coefficients at 1,000 points.
//
//     c++ -O2 horner.cpp -o horner $(flopscope config --cflags --libs)
//     flopscope run ./horner
#include <flopscope.h>
#include <iostream>
#include <vector>

static double horner(const std::vector<double> &coefficients, double x) {
    flopscope::region counted("horner");
    double value = 0;
    for (double coefficient : coefficients)
        value = value * x + coefficient;
    return value;
}

int main() {
    std::vector<double> coefficients(1000, 1.0);
    double sum = 0;
    for (int point = 0; point < 1000; point++)
        sum += horner(coefficients, point / 1000.0);
    std::cout << sum << '\n';
}
