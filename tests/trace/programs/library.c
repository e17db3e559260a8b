// A library that a program loads at start, and whose constructor already makes a call.
#include <stdio.h>

__attribute__((noipa)) int library_scale(int x) { return x * 100 + 7; }

__attribute__((constructor)) static void announce(void) { printf("library %d\n", library_scale(0)); }
