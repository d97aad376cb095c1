// The timed loop of the benchmarks from C. It is the workload of churn.py: free a batch of random
// live IDs, and then allocate as many.
#include <algorithm>
#include <cstdint>
#include <random>
#include <vector>

struct Churn {
	virtual ~Churn() = default;
	virtual void choose(uint32_t pairs) = 0;
	virtual uint64_t run() = 0;
};

// It first takes `filled` IDs, if that is more than `count`, and frees a random part of them.
template <class Allocator, uint32_t BATCH = 256> class ChurnOn : public Churn
{
	Allocator allocator;
	std::mt19937 random{1};
	std::vector<uint32_t> live, chosen;

public:
	template <class... Arguments>
	ChurnOn(uint32_t count, uint32_t filled, Arguments... arguments) : allocator(arguments...)
	{
		while (live.size() < std::max(count, filled))
			live.push_back(allocator.alloc());
		std::shuffle(live.begin(), live.end(), random);
		for (; live.size() > count; live.pop_back())
			allocator.free(live.back());
	}

	// Not timed: put back the IDs of the last run, and take random ones off the list.
	void choose(uint32_t pairs) override
	{
		live.insert(live.end(), chosen.begin(), chosen.end());
		for (chosen.clear(); chosen.size() < pairs; live.pop_back()) {
			std::swap(live[random() % live.size()], live.back());
			chosen.push_back(live.back());
		}
	}

	// Returns a hash of the IDs, in their order.
	uint64_t run() override
	{
		uint64_t hash = 0;

		for (auto batch = chosen.begin(); batch < chosen.end(); batch += BATCH) {
			for (auto id = batch; id < batch + BATCH; id++)
				hash += allocator.free(*id);
			for (auto id = batch; id < batch + BATCH; id++)
				hash = 3 * hash + (*id = allocator.alloc());
		}
		return hash;
	}
};
