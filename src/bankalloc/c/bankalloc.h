/* SPDX-License-Identifier: MIT */
/*
 * bankalloc: hand out IDs so that an adapter's cache banks stay evenly loaded.
 *
 * An allocator owns the IDs 0..size-1, and each ID is in one bank. An ID is one of these:
 *
 *   reserved  It is below `reserved`. It is never handed out, but counts as its bank's load.
 *   free      It can be handed out.
 *   live      It has been handed out, and counts as load.
 *   retired   It no longer counts as load, but is not handed out again until it is freed.
 *
 * Compile bankalloc.c as a file of its own, with optimisation, as C99 or as C++. It needs only the
 * C library, and an int of at least 32 bits. Memory follows the IDs in use, and not `size`. To
 * supply that memory, define BANKALLOC_MALLOC(size) and BANKALLOC_FREE(pointer) in a file that then
 * includes bankalloc.c and has nothing else, since its private names are short.
 *
 * There is no global state and no lock, so serialise the calls on one allocator yourself. Every
 * argument is checked, except that pointers must be valid. Errors are negative errno values. A call
 * that fails changes nothing. Any call that takes or retires an ID can fail with -ENOMEM.
 */
#ifndef BANKALLOC_H
#define BANKALLOC_H

#include <errno.h>
#include <stdint.h>

#define BANKALLOC_VERSION_MAJOR 0
#define BANKALLOC_VERSION_MINOR 7
#define BANKALLOC_VERSION_PATCH 0
#define BANKALLOC_VERSION "0.7.0"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct bankalloc bankalloc;

/* Which of its free IDs a bank hands out. */
enum {
	BANKALLOC_LOWEST = 0, /* The lowest, as hns does for CQNs. */
	BANKALLOC_CYCLIC = 1  /* The next after its last, wrapping, as hns does for QPNs. */
};

/*
 * Make an allocator in which an ID's bank is id % num_banks. `size` is from 1 to 2^31, `num_banks`
 * from 1 to 4096, and `reserved` at most `size`. Returns NULL with errno set to EINVAL or ENOMEM
 * on failure.
 */
bankalloc *bankalloc_create(uint32_t size, uint32_t num_banks, uint32_t reserved, int reuse);

/*
 * The same with 2^num_masks banks, where bit i of an ID's bank is the parity of id & masks[i].
 * There are at most 12 masks. Each is from 1 to 2^31 - 1, and none may be the XOR of some others.
 */
bankalloc *bankalloc_create_masked(uint32_t size, const uint32_t *masks, uint32_t num_masks,
                                   uint32_t reserved, int reuse);

/* Make an independent copy, which goes on with the same IDs. Returns NULL with errno ENOMEM. */
bankalloc *bankalloc_copy(const bankalloc *a);

/* Give back all of an allocator's memory, whatever is still live. NULL does nothing. */
void bankalloc_destroy(bankalloc *a);

/*
 * Take an ID from the least-loaded bank that has a free one. Ties go to the lowest bank. Returns
 * the ID, or -ENOSPC. This, claim, retire and free each cost O(log banks + log live), and
 * look at 64 banks at most.
 */
int bankalloc_alloc(bankalloc *a);

/*
 * The same among `count` banks, which may repeat. Returns -ENOSPC if those are full, and -EINVAL if
 * `count` is 0 or one of them does not exist.
 */
int bankalloc_alloc_among(bankalloc *a, const uint32_t *banks, uint32_t count);

/*
 * Take the lowest free ID in min..max, ends included, as Linux's ida_alloc_range() does. A `max`
 * past the last ID means that ID. It does not affect the cyclic order. Returns the ID, -ENOSPC if
 * the range is full or empty, or -EINVAL if the allocator has more than one bank.
 */
int bankalloc_alloc_range(bankalloc *a, uint32_t min, uint32_t max);

/*
 * Take the lowest `count` consecutive free IDs that start at a multiple of `align`. They are freed
 * one by one. It does not affect the cyclic order. Returns the first ID, -ENOSPC, or -EINVAL if
 * `count` or `align` is 0.
 *
 * The first search with an alignment costs O(banks * log live) at most for each gap that it passes.
 * Later ones pass those gaps again only near an ID that was freed or taken since.
 */
int bankalloc_alloc_block(bankalloc *a, uint32_t count, uint32_t align);

/*
 * Take this very ID. It does not affect the cyclic order. Returns the ID, -EBUSY if it is live,
 * retired or reserved, or -EINVAL if it is not below `size`.
 */
int bankalloc_claim(bankalloc *a, uint32_t id);

/* Retire a live ID, as for a time-wait. Returns 0, or -ENOENT if it is not live. */
int bankalloc_retire(bankalloc *a, uint32_t id);

/* Give back a live or retired ID. Returns 0, or -ENOENT if it is neither. It needs no memory. */
int bankalloc_free(bankalloc *a, uint32_t id);

/*
 * For a checkpoint, save the live IDs, the retired IDs and each bank's cursor. To restore it, claim
 * and retire those IDs in a new allocator, and set its cursors before or after. It then goes on
 * with the same IDs.
 *
 * A cursor is the position among its bank's IDs at which the next search begins, as in Python's
 * snapshots, except that 2^31 is given as the position to which it wraps. With BANKALLOC_LOWEST it
 * is always 0. Both return -EINVAL if the bank does not exist. Setting returns 0, or -EINVAL for a
 * cursor that the bank cannot have.
 */
int bankalloc_cursor(const bankalloc *a, uint32_t bank);
int bankalloc_set_cursor(bankalloc *a, uint32_t bank, uint32_t cursor);

/* Returns 1 if the ID is live, and 0 if it is not or does not exist. */
int bankalloc_is_live(const bankalloc *a, uint32_t id);

/* Returns an ID's bank, live or not, or -EINVAL if it is not below `size`. */
int bankalloc_bank_of(const bankalloc *a, uint32_t id);

/* Returns how many live and reserved IDs a bank has, or 0 if it does not exist. */
uint32_t bankalloc_load(const bankalloc *a, uint32_t bank);

/* Returns how many IDs are free. */
uint32_t bankalloc_available(const bankalloc *a);

#ifdef __cplusplus
}
#endif

#endif /* BANKALLOC_H */
