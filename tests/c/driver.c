/*
 * Makes the calls on standard input, one a line, and prints each result. test_library.py runs it.
 *
 * Each call is first made with its first memory allocation failing, then its second, and so on,
 * until it gets through. Every such failure must be ENOMEM, and must change nothing.
 */
#include <assert.h>
#include <errno.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static long allocations, failing, held, failures;

static void *counted_malloc(size_t size)
{
	if (++allocations == failing)
		return NULL;
	held++;
	return memset(malloc(size), 0xa5, size);
}

static void counted_free(void *pointer)
{
	held--;
	free(pointer);
	errno = EDOM; /* free() may change errno too. */
}

#ifdef NO_BUILTINS
#undef __GNUC__
#endif
#define BANKALLOC_TESTING
#define BANKALLOC_MALLOC(size) counted_malloc(size)
#define BANKALLOC_FREE(pointer) counted_free(pointer)
#include "bankalloc.c"

static bankalloc *a;

/* Assert a tree's invariants, add it to a hash, and return how many members it has. */
static uint64_t check_tree(struct node *node, const struct node *parent, uint64_t *hash)
{
	uint64_t total = 0;

	if (!node)
		return 0;
	assert(node->parent == parent && node->base % bit_for(span_of(node)) == 0);
	for (unsigned index = 0; index < (is_leaf(node) ? WORDS : CHILDREN); index++) {
		uint64_t count;

		if (is_leaf(node)) {
			count = (uint64_t)__builtin_popcountll(~as_leaf(node)->words[index]);
			*hash = 31 * *hash + as_leaf(node)->words[index] + node->base;
		} else {
			struct node *child = as_fork(node)->child[index];
			bool can_fill = child && span_of(child) == node->shift;

			assert(!child || index_in(node, child->base) == index);
			assert(!child || child->place == (can_fill ? bit_for(index) : 0));
			count = check_tree(child, node, hash);
			assert((as_fork(node)->used >> index & 1) == (count > 0));
		}
		assert((node->room >> index & 1) == (count < bit_for(node->shift)));
		total += count;
	}
	if (is_leaf(node))
		assert(total && total == as_leaf(node)->count);
	else
		assert(without_lowest(as_fork(node)->used));
	return total;
}

static void check_selector(void)
{
	for (uint32_t group = 0; group < a->num_groups; group++) {
		uint64_t ring[RING] = {0}, key = NOT_FOUND;

		for (uint32_t bank = group * GROUP; bank / GROUP == group && bank < a->num_banks;
		     bank++) {
			ring[a->banks[bank].load % RING] |= bit_for(bank);
			key = lesser(key, key_of(a, bank));
		}
		assert(!memcmp(ring, groups_of(a)[group].ring, sizeof(ring)));
		assert(groups_of(a)[group].least <= key / MAX_BANKS);
		assert(a->num_groups == 1 || a->keys[a->num_groups + group] == key);
	}
	for (uint32_t node = 1; node < a->num_groups; node++)
		assert(a->keys[node] == lesser(a->keys[2 * node], a->keys[2 * node + 1]));
}

/* Assert the invariants, and return a hash of all that decides later results. */
static uint64_t checked_state(void)
{
	uint64_t hash = 0, all_retired = 0;

	if (!a)
		return 0;
	check_selector();
	for (uint32_t number = 0; number < a->num_banks; number++) {
		const struct bank *bank = &a->banks[number];
		const struct leaf *recent = bank->taken.recent;
		uint64_t taken = check_tree(bank->taken.root, NULL, &hash);

		assert(!recent || recent == find_leaf(&bank->taken, recent->node.base));
		assert(bank->limit - bank->load == bank->members - taken);
		hash = 31 * (hash + bank->load) + bank->cursor;
		all_retired += bank->start + bank->members - bank->limit;
	}
	assert(check_tree(a->retired.root, NULL, &hash) == all_retired);
	assert(a->num_retired == all_retired);
	return hash;
}

static int64_t replace_with(bankalloc *made)
{
	if (!made)
		return -errno;
	bankalloc_destroy(a);
	a = made;
	return 0;
}

static int64_t call(const char *name, const uint32_t *n, uint32_t count)
{
#define CALL(wanted, result)                                                                       \
	if (!strcmp(name, wanted))                                                                 \
	return result
	CALL("create", replace_with(bankalloc_create(n[0], n[1], n[2], (int)n[3])));
	CALL("masked",
	     replace_with(bankalloc_create_masked(n[0], n + 3, count - 3, n[1], (int)n[2])));
	CALL("copy", replace_with(bankalloc_copy(a)));
	CALL("alloc", bankalloc_alloc(a));
	CALL("among", bankalloc_alloc_among(a, n, count));
	CALL("range", bankalloc_alloc_range(a, n[0], n[1]));
	CALL("block", bankalloc_alloc_block(a, n[0], n[1]));
	CALL("claim", bankalloc_claim(a, n[0]));
	CALL("retire", bankalloc_retire(a, n[0]));
	CALL("free", bankalloc_free(a, n[0]));
	CALL("cursor", bankalloc_cursor(a, n[0]));
	CALL("set_cursor", bankalloc_set_cursor(a, n[0], n[1]));
	CALL("is_live", bankalloc_is_live(a, n[0]));
	CALL("bank_of", bankalloc_bank_of(a, n[0]));
	CALL("load", bankalloc_load(a, n[0]));
	CALL("available", bankalloc_available(a));
	abort();
}

int main(void)
{
	char name[16];
	uint32_t numbers[32], count;

	while (scanf("%15s %" SCNu32, name, &count) == 2) {
		uint64_t before = checked_state();
		int64_t result;

		for (uint32_t index = 0; index < count; index++)
			if (scanf("%" SCNu32, &numbers[index]) != 1)
				abort();
		for (failing = 1;; failing++, failures++) {
			allocations = 0;
			result = call(name, numbers, count);
			assert(strcmp(name, "free") || !allocations);
			assert((result == -ENOMEM) == (allocations >= failing));
			assert(result >= 0 || checked_state() == before);
			if (result != -ENOMEM)
				break;
		}
		printf("%" PRId64 "\n", result);
	}
	bankalloc_destroy(a);
	bankalloc_destroy(NULL);
	assert(!held && failures);
	return 0;
}
