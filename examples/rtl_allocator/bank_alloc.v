// A banked ID allocator: the least-loaded bank, then its next free ID after the last it gave.
// One request a clock cycle. `ok` and `id` hold the answer after the rising edge.
module bank_alloc #(
    parameter BANK_BITS = 2,
    parameter SLOT_BITS = 3,
    parameter RESERVED  = 2,
    parameter FAULT     = 0   // 1: a refused free still lowers the load. 2: no wrap-around.
) (
    input                                clk,
    input                                rst,
    input                                alloc,
    input                                free,
    input      [BANK_BITS+SLOT_BITS-1:0] free_id,
    output reg                           ok,
    output reg [BANK_BITS+SLOT_BITS-1:0] id
);
  localparam BANKS = 1 << BANK_BITS, SLOTS = 1 << SLOT_BITS;

  reg [BANKS*SLOTS-1:0] taken;  // Bit {slot, bank}.
  reg [SLOT_BITS:0] load[0:BANKS-1];
  reg [SLOT_BITS-1:0] cursor[0:BANKS-1];

  wire [BANK_BITS-1:0] free_bank = free_id[BANK_BITS-1:0];
  wire is_live = taken[free_id] && free_id >= RESERVED;

  reg [BANK_BITS-1:0] bank;
  reg [SLOT_BITS-1:0] slot, candidate;
  reg found;
  integer i;

  always @(posedge clk) begin
    if (rst) begin
      taken <= (1 << RESERVED) - 1;
      for (i = 0; i < BANKS; i = i + 1) begin
        load[i]   <= (RESERVED + BANKS - 1 - i) / BANKS;
        cursor[i] <= 0;
      end
      ok <= 0;
      id <= 0;
    end else if (alloc) begin
      bank = 0;
      for (i = 1; i < BANKS; i = i + 1) if (load[i] < load[bank]) bank = i;

      // From the farthest slot to the nearest, so that the nearest free one wins.
      found = 0;
      slot  = 0;
      for (i = SLOTS - 1; i >= 0; i = i - 1) begin
        candidate = cursor[bank] + i;
        if (!taken[{candidate, bank}] && !(FAULT == 2 && candidate < cursor[bank])) begin
          found = 1;
          slot  = candidate;
        end
      end

      ok <= found;
      id <= {slot, bank};
      if (found) begin
        taken[{slot, bank}] <= 1;
        load[bank] <= load[bank] + 1;
        cursor[bank] <= slot + 1;
      end
    end else if (free) begin
      ok <= is_live;
      if (is_live) taken[free_id] <= 0;
      if (is_live || FAULT == 1) load[free_bank] <= load[free_bank] - 1;
    end
  end
endmodule
