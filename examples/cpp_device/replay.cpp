// Plays one of the driver's test vectors on the model, and prints the result of each create.
//
//   replay NUM_QPS NUM_CQS RESERVED_QPS RESERVED_CQS < vector.csv
#include "device.hpp"

#include <iostream>
#include <sstream>
#include <utility>

struct Queue {
	int number;
	std::string ctx;
};

int main(int count, char **arguments)
{
	if (count != 5)
		return 2;
	std::ostream no_trace(nullptr);
	Device device(no_trace, std::stoul(arguments[1]), std::stoul(arguments[2]),
	              std::stoul(arguments[3]), std::stoul(arguments[4]));
	std::map<std::string, int> contexts{{"", Device::NONE}};
	std::map<std::string, Queue> cqs{{"", {Device::NONE, ""}}}, qps;
	auto report = [](int number) {
		std::cout << (number == -ENOSPC ? "ENOSPC" : std::to_string(number)) << '\n';
		return number;
	};

	for (std::string line, op, name, ctx, type, send, recv; std::getline(std::cin, line);) {
		std::istringstream row(line);

		for (auto cell : {&op, &name, &ctx, &type, &send, &recv})
			std::getline(row, *cell, ',');
		if (op == "open_ctx") {
			contexts[name] = device.open_context();
		} else if (op == "create_cq") {
			cqs[name] = {report(device.create_cq(contexts[ctx])), ctx};
		} else if (op == "create_qp") {
			if (cqs[send].number == -ENOSPC || cqs[recv].number == -ENOSPC)
				std::cout << "skipped\n";
			else if (type == "GSI")
				report(1);
			else
				qps[name] = {
					report(device.create_qp(contexts[ctx], cqs[send].number,
				                                cqs[recv].number)),
					ctx};
		}
		// Destroying what was refused or is gone gives -ENOENT, and does no harm.
		auto end = [&](auto &queues, const char *own_op, int (Device::*destroy)(int)) {
			for (auto &[key, queue] : queues)
				if (op == own_op ? key == name
				                 : op == "close_ctx" && queue.ctx == name)
					(device.*
					 destroy)(std::exchange(queue.number, Device::NONE));
		};
		end(qps, "destroy_qp", &Device::destroy_qp);
		end(cqs, "destroy_cq", &Device::destroy_cq);
		if (op == "close_ctx")
			device.close_context(contexts[name]);
	}
}
