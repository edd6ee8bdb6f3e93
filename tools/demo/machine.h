#ifndef DEMO_MACHINE_H
#define DEMO_MACHINE_H

/* Prints the CPU, the ISA that the library chose and those that it could run. */
void print_machine(void);

#endif
