// Exceptions through traced frames: destructors on the way, a tail call, a rethrow, and a library's own throw.
#include <cstdio>
#include <stdexcept>
#include <vector>

#define TRACED __attribute__((noipa))

namespace demo {
struct Noisy {
    int id;
    TRACED ~Noisy() { std::printf("~%d\n", id); }
};

TRACED int thrower(int depth) {
    Noisy noisy{depth};
    if (depth == 0) throw std::runtime_error("bottom");
    return thrower(depth - 1) + 1;
}

TRACED int tail(int depth) { return thrower(depth); }

TRACED int again(int depth) {
    try {
        return tail(depth);
    } catch (...) {
        std::puts("again");
        throw;
    }
}

TRACED int at(const std::vector<int> &values, int index) { return values.at(index); }
}  // namespace demo

int main(int argc, char **) {
    // These live in callee-saved registers across the throws.
    long a = argc * 11, b = argc * 13, c = argc * 17;
    for (int i = 0; i < 300; i++, a += 1, b += 2, c += 3) {
        try {
            i % 2 ? demo::again(2) : demo::at({1, 2}, 5);
        } catch (const std::exception &error) {
            std::printf("%.6s %ld %ld %ld\n", error.what(), a, b, c);
        }
    }
}
