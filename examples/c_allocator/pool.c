/* A small banked allocator: the least-loaded bank, cyclic inside. Errors are negative errnos. */
#include <errno.h>
#include <stdlib.h>

#define MAX_BANKS 16

struct pool {
	int size, banks, reserved;
	int load[MAX_BANKS];
	int next[MAX_BANKS]; /* the ID at which each bank's search begins */
	unsigned char taken[];
};

struct pool *pool_new(int size, int banks, int reserved)
{
	struct pool *p = banks <= MAX_BANKS ? calloc(1, sizeof(*p) + size) : NULL;

	if (!p)
		return NULL;
	p->size = size;
	p->banks = banks;
	p->reserved = reserved;
	for (int bank = 0; bank < banks; bank++)
		p->next[bank] = bank;
	for (int id = 0; id < reserved; id++) {
		p->taken[id] = 1;
		p->load[id % banks]++;
	}
	return p;
}

int pool_alloc(struct pool *p)
{
	int bank = 0, id;

	for (int other = 1; other < p->banks; other++)
		if (p->load[other] < p->load[bank])
			bank = other;
	/* The larger banks come first, so if this one is full, all are. */
	if (p->load[bank] * p->banks + bank >= p->size)
		return -ENOSPC;

	id = p->next[bank];
	while (id >= p->size || p->taken[id])
		id = id >= p->size ? bank : id + p->banks;
	p->taken[id] = 1;
	p->load[bank]++;
	p->next[bank] = id + p->banks;
	return id;
}

int pool_free(struct pool *p, int id)
{
	if (id < p->reserved || id >= p->size || !p->taken[id])
		return -ENOENT;
	p->taken[id] = 0;
	p->load[id % p->banks]--;
	return 0;
}

void pool_delete(struct pool *p)
{
	free(p);
}
