// Checks bank_alloc.v against bankalloc.c, which it imports through DPI with no wrapper:
//
//   $ verilator --binary -MAKEFLAGS OPT_FAST=-O2 -Wno-WIDTH \
//       scoreboard.sv bank_alloc.v $DIR/bankalloc.c
//   $ obj_dir/Vscoreboard
module scoreboard #(
    parameter FAULT = 0
);
  localparam BANK_BITS = 2, SLOT_BITS = 3, RESERVED = 2, BITS = BANK_BITS + SLOT_BITS;
  localparam CYCLIC = 1, STEPS = 4000;

  import "DPI-C" function chandle bankalloc_create(
    int unsigned size, int unsigned num_banks, int unsigned reserved, int reuse);
  import "DPI-C" function void bankalloc_destroy(chandle a);
  import "DPI-C" function int bankalloc_alloc(chandle a);
  import "DPI-C" function int bankalloc_free(chandle a, int unsigned id);

  logic clk = 0, rst = 1, alloc = 0, free = 0, ok;
  logic [BITS-1:0] free_id = 0, id;

  bank_alloc #(BANK_BITS, SLOT_BITS, RESERVED, FAULT) dut (.*);

  initial forever #1 clk = !clk;

  initial begin
    chandle model;
    int expected;

    model = bankalloc_create(1 << BITS, 1 << BANK_BITS, RESERVED, CYCLIC);
    repeat (2) @(negedge clk);
    rst = 0;
    for (int step = 0; step < STEPS; step++) begin
      alloc = $urandom_range(99) < (step % 400 < 200 ? 60 : 15);  // Fill up, then drain.
      free = !alloc;
      free_id = BITS'($urandom);
      @(negedge clk);
      if (alloc) expected = bankalloc_alloc(model);
      else expected = bankalloc_free(model, 32'(free_id));
      if (ok != (expected >= 0) || (alloc && ok && 32'(id) != expected))
        $fatal(1, "step %0d: the design gave ok=%0d id=%0d, and bankalloc %0d", step, ok, id, expected);
    end
    bankalloc_destroy(model);
    $display("%0d steps agree", STEPS);
    $finish;
  end
endmodule
