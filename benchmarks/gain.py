"""Gain over B-spline on the benchmark cases."""

from common import CASES, Parser, with_true_profile

from smore_bids.evaluation.cases import Case

if __name__ == "__main__":
    options = Parser(__doc__)
    options.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    options.add_argument("--preset", default="standard")
    options.add_argument("--from-scratch", action="store_true")
    options.add_argument(
        "--weights", help="a file from `smore pretrain`, to score instead of the shipped ones"
    )
    options.add_argument("--steps", type=int)
    options.add_argument("--auto", action="store_true", help="estimate the profile instead of being told it")
    given, data, table = options.parse()
    settings = data.settings(
        preset=given.preset, from_scratch=given.from_scratch, weights=given.weights, steps=given.steps
    )
    for label in data.some(given.cases):
        name, simulation = CASES[label]
        case = Case.of(data.volume(name), **simulation)
        voxels = case.enhanced(settings) if given.auto else with_true_profile(case, settings)
        table.add(
            case=label, preset=given.preset, gain_db=case.gain(voxels), ssim_gain=case.ssim_gain(voxels)
        )
