# shellcheck shell=bash
# What comes with the tools where there is no checkout.
# shellcheck source=bins/tests/clusters/prelude.sh
source "${BASH_SOURCE%/*}/prelude.sh"

test_unpacking_gives_every_script_and_a_page_and_completions_for_every_tool() {
  muster unpack prefix
  for folder in recipes losses metrics; do diff -r -x __pycache__ $SCRIPTS/$folder prefix/share/muster/$folder; done
  muster script tpe-node | cmp - $SCRIPTS/tpe-node
  for source in "$SCRIPTS"/../bins/src/bin/*; do
    tool=$(basename $source .rs)
    grep -q "^\.TH $tool 1" prefix/share/man/man1/$tool.1
    # shellcheck source=/dev/null
    (source prefix/share/bash-completion/completions/$tool; complete -p $tool >/dev/null)
    test -s prefix/share/zsh/site-functions/_$tool -a -s prefix/share/fish/vendor_completions.d/$tool.fish
  done
  grep -q 'OPTIONS OF BEST' prefix/share/man/man1/tpe-study.1; grep -q MASTER_ADDR prefix/share/man/man1/nmt-step.1
  echo '{"space": {"x": {"type": "int", "low": 1, "high": 2}}, "optimizer": {"params": {"max_trials": 2}}}' >study.json
  prefix/bin/tpe-node study.json -- echo '{x}' | grep '"x":1'
}

test_the_manuals_page_of_flags_is_what_muster_flags_prints() {
  fails grep -x '\.' $SCRIPTS/../docs/flags.md
  muster flags | diff - $SCRIPTS/../docs/flags.md >&2
}
