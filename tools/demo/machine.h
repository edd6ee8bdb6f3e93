#ifndef DEMO_MACHINE_H
#define DEMO_MACHINE_H

/* Prints the CPU, the ISA that the library chose, those that it could run, and the features in use. */
void print_machine(void);

#endif
