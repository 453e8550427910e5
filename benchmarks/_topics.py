"""Which benchmarks make up each table of docs/performance.md, in the order that they run."""

# Each entry is "module.function". The function yields the table's rows.
TOPICS = {
    "Calls that do not wait": ["calls.submits", "axes.rollouts"],
    "Calls that wait": ["calls.waits", "latency.launches"],
    "First runs and stopping": ["latency.first_runs", "latency.cancellation"],
    "Segmented sums": ["scans.shapes"],
    "Other scans": ["scans.variants", "scans.returns", "spellings.wide_and_serial"],
    "Maps and dot products": ["streaming.saxpy", "streaming.dot"],
    "Copies from the host": ["streaming.round_trip", "streaming.overlapped"],
    "Along an axis": ["axes.axis_scans", "axes.axis_sums", "axes.graphs"],
    "Recurrences": ["axes.recurrences"],
    "Selection and ranges": ["spellings.compactions", "spellings.ranges"],
    "Kernels as first written": [
        "kernels.stencils",
        "kernels.loops",
        "kernels.transposed",
        "kernels.histograms",
    ],
    "Loops": ["maxwell.maxwell"],
    "Training a recurrence": ["gradients.trained_recurrences"],
    "Training along rays": ["gradients.trained_rays"],
    "Inside JAX": ["gradients.inside_jax"],
    "On the CPU": [
        "cpu_kernels.native_kernels",
        "cpu_kernels.native_recurrence",
        "cpu.native",
        "cpu.native_calls",
    ],
    "Scaling": ["scaling.algorithms", "scaling.chains"],
}

# The modules that run without a GPU.
WITHOUT_A_GPU = "cpu", "cpu_kernels", "scaling"
