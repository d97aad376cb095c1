// Runs savable.sv for eight cycles and saves it. If there is a saved state, it goes on from there.
//
//   verilator --cc --exe --build --savable -MAKEFLAGS OPT_FAST=-O2 \
//       savable.sv savable.cpp $DIR/bankalloc.c
//   obj_dir/Vsavable && obj_dir/Vsavable
#include "Vsavable.h"
#include "verilated_save.h"

#include <filesystem>
#include <iostream>

int main()
{
	Vsavable model;
	VerilatedSave after;

	if (std::filesystem::exists("state")) {
		VerilatedRestore before;

		before.open("state");
		before >> model;
		model.restored = 1;
	}
	for (int cycle = 0; cycle < 8; cycle++) {
		for (int level : {0, 1}) {
			model.clk = level;
			model.eval();
		}
		model.restored = 0;
		std::cout << model.qpn << '\n';
	}
	after.open("state");
	after << model;
}
