// job NAME DEVICE CQS QPS_PER_CQ [churn]: hold idle RC QPs under the process name NAME.
//
// It prints "ready" when they all exist. With churn, it then keeps replacing a random one.
#include <infiniband/verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

static void *checked(void *result, const char *what)
{
	if (!result) {
		perror(what);
		exit(1);
	}
	return result;
}

static struct ibv_context *open_device(const char *name)
{
	struct ibv_device **devices = checked(ibv_get_device_list(NULL), "devices");

	while (*devices && strcmp(ibv_get_device_name(*devices), name))
		devices++;
	return checked(ibv_open_device(checked(*devices, name)), "context");
}

static struct ibv_qp *create_qp(struct ibv_pd *pd, struct ibv_cq *cq)
{
	struct ibv_qp_init_attr init = {
		.send_cq = cq, .recv_cq = cq, .qp_type = IBV_QPT_RC, .cap = {1, 1, 1, 1, 0}};
	struct ibv_qp_attr attr = {.qp_state = IBV_QPS_INIT, .port_num = 1};
	struct ibv_qp *qp = checked(ibv_create_qp(pd, &init), "QP");

	// A QP with a port is listed as a connected one is, in pages that a destroy can shift.
	ibv_modify_qp(qp, &attr,
	              IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
	return qp;
}

int main(int count, char **arguments)
{
	if (count < 5)
		return 2;
	prctl(PR_SET_NAME, arguments[1]);

	struct ibv_context *context = open_device(arguments[2]);
	struct ibv_pd *pd = checked(ibv_alloc_pd(context), "PD");
	int per_cq = atoi(arguments[4]), total = atoi(arguments[3]) * per_cq;
	struct ibv_qp **qps = checked(calloc(total, sizeof(*qps)), "memory");
	struct ibv_cq *cq = NULL;

	for (int n = 0; n < total; n++) {
		if (n % per_cq == 0)
			cq = checked(ibv_create_cq(context, 16, NULL, NULL, 0), "CQ");
		qps[n] = create_qp(pd, cq);
	}
	puts("ready");
	fflush(stdout);
	while (count > 5) {
		int n = rand() % total;

		cq = qps[n]->send_cq;
		ibv_destroy_qp(qps[n]);
		qps[n] = create_qp(pd, cq);
		usleep(20000);
	}
	return pause();
}
