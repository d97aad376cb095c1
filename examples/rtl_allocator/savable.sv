// A model that Verilator can save and restore, though it holds a bankalloc allocator.
//
// A saved chandle is an address in a process that has gone. So the model keeps its live IDs and
// cursors in variables, which Verilator saves, and builds a new allocator from them after a restore.
module savable (
    input      clk,
    input      restored,  // The testbench sets this for the first cycle after a restore.
    output int qpn
);
  localparam SIZE = 64, BANKS = 4, CYCLIC = 1;

  import "DPI-C" function chandle bankalloc_create(
    int unsigned size, int unsigned num_banks, int unsigned reserved, int reuse);
  // A C array is an array of fixed size here. An open one, banks[], is passed as a handle.
  import "DPI-C" function int bankalloc_alloc_among(
    chandle a, input int unsigned banks[BANKS], int unsigned count);
  import "DPI-C" function int bankalloc_claim(chandle a, int unsigned id);
  import "DPI-C" function int bankalloc_free(chandle a, int unsigned id);
  import "DPI-C" function int bankalloc_cursor(chandle a, int unsigned bank);
  import "DPI-C" function int bankalloc_set_cursor(
    chandle a, int unsigned bank, int unsigned cursor);

  chandle qpns = bankalloc_create(SIZE, BANKS, 0, CYCLIC);
  int unsigned pair[BANKS] = '{2, 3, 0, 0};  // Only the first two count.
  bit live[SIZE];
  int cursors[BANKS];

  always @(posedge clk) begin
    if (restored) begin
      qpns = bankalloc_create(SIZE, BANKS, 0, CYCLIC);  // Never use or destroy the old one.
      foreach (live[id]) if (live[id]) void'(bankalloc_claim(qpns, id));
      foreach (cursors[bank]) void'(bankalloc_set_cursor(qpns, bank, cursors[bank]));
    end
    qpn = bankalloc_alloc_among(qpns, pair, 2);
    if (qpn % 3 == 0) live[qpn] = 1;  // The others are short-lived.
    else void'(bankalloc_free(qpns, qpn));
    foreach (cursors[bank]) cursors[bank] = bankalloc_cursor(qpns, bank);
  end
endmodule
