# Prints `pairs` distinct English sentences, each with a tab and its German translation.
# German needs what English does not show: genders, cases, and the verb last after "weil".
# Usage: awk -v pairs=1000 -f toy-corpus.awk

# Park and Miller's generator, because each awk has a rand() of its own.
function draw(choices) {
  state = state * 16807 % 2147483647
  return 1 + state % choices
}

# Sets `en` and `de` to a noun with its article, and maybe an adjective.
function phrase(is_object,    noun, adjective, is_definite, form) {
  split(nouns[draw(noun_count)], noun, ":")
  is_definite = draw(2) == 1
  form = noun[3] + (noun[3] == 1 && is_object ? 3 : 0)
  en = is_definite ? "the" : "a"
  de = is_definite ? definite[form] : indefinite[form]
  if (draw(3) > 1) {
    split(adjectives[draw(adjective_count)], adjective, ":")
    en = en " " adjective[1]
    de = de " " adjective[2] (is_definite ? weak[form] : strong[form])
  }
  en = en " " noun[1]
  de = de " " noun[2]
}

function clause(is_subordinate,    verb, subject_en, subject_de) {
  phrase(0)
  subject_en = en
  subject_de = de
  split(verbs[draw(verb_count)], verb, ":")
  phrase(1)
  en = subject_en " " verb[1] " " en
  de = subject_de " " (is_subordinate ? de " " verb[2] : verb[2] " " de)
}

function sentence(text) {
  return toupper(substr(text, 1, 1)) substr(text, 2) "."
}

BEGIN {
  state = 12345
  # 1 is masculine, 2 feminine and 3 neuter; form 4 is a masculine object.
  noun_count = split("dog:Hund:1 bird:Vogel:1 teacher:Lehrer:1 fox:Fuchs:1 king:König:1 cat:Katze:2 mouse:Maus:2 " \
    "woman:Frau:2 goat:Ziege:2 duck:Ente:2 child:Kind:3 horse:Pferd:3 girl:Mädchen:3 sheep:Schaf:3", nouns, " ")
  adjective_count = split("small:klein big:groß young:jung clever:klug sad:traurig hungry:hungrig", adjectives, " ")
  verb_count = split("sees:sieht hears:hört seeks:sucht finds:findet greets:grüßt paints:malt knows:kennt", verbs, " ")
  split("der die das den", definite, " ")
  split("ein eine ein einen", indefinite, " ")
  split("e e e en", weak, " ")
  split("er e es en", strong, " ")

  while (printed < pairs) {
    clause(0)
    source = en
    target = de
    if (draw(2) == 1) {
      clause(1)
      source = source " because " en
      target = target ", weil " de
    }
    if (!(source in seen)) {
      seen[source] = ++printed
      print sentence(source) "\t" sentence(target)
    }
  }
}
