import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from bench.arguments import common_parser, model_names
from bench.figures import bits, callers, compiling, depth, matmul, shapes, shipping, startup
from bench.figures.lab import Lab
from bench.table import machine

FIGURES = {
    "compile": compiling.cost,
    "depth": depth.ten_times_the_layers,
    "matmul": matmul.shares_of_the_limits,
    "dynamic": shapes.dynamic_against_fixed,
    "new-shape": shapes.first_run_against_later,
    "bits": bits.same_at_any_thread_count,
    "startup": startup.load_to_first_answer,
    "callers": callers.two_against_onnxruntime,
    "crowd": callers.more_than_cores,
    "hosts": shipping.same_on_every_host_target,
    "export": shipping.export_against_artifact,
    "emulated": shipping.right_on_other_cpus,
}


def main() -> None:
    parser = common_parser("Prints each figure beside its target. The exit status is 1 if any is missed.")
    parser.add_argument("figures", nargs="*", metavar="FIGURE", help=f"by default all of: {', '.join(FIGURES)}")
    parser.add_argument("--target", default="cpu", help="what to compile for")
    parser.add_argument("--all-shapes", action="store_true", help="not only each model's first shape")
    parser.set_defaults(turns=3)
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.figures if name not in FIGURES]:
        parser.error(f"there is no figure '{unknown[0]}'; there are {', '.join(FIGURES)}")

    print(machine())
    missed = 0
    with TemporaryDirectory() as scratch:
        lab = Lab(
            folder=arguments.folder,
            scratch=Path(scratch),
            models=model_names(arguments.models),
            threads=arguments.threads,
            turns=arguments.turns,
            all_shapes=arguments.all_shapes,
            options={"target": arguments.target, **dict(arguments.option)},
        )
        for name in arguments.figures or FIGURES:
            print(f"\n{name}: {FIGURES[name].__doc__}")
            for figure in FIGURES[name](lab):
                print(f"  {figure}", flush=True)
                missed += not figure.met
    sys.exit(f"\ntargets missed: {missed}" if missed else 0)


if __name__ == "__main__":
    main()
