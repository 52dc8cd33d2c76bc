# Writes generated daily sales of so many `items` in two stores: `days` of them to the file `history`, the promotions of the
# next 28 to `future`, and what is then sold to `truth`. A promotion doubles the sales, and a store's items share its busy days.
function uniform() { state = state * 16807 % 2147483647; return state / 2147483647 }
function normal() { return sqrt(-2 * log(uniform())) * cos(6.2831853 * uniform()) }
function poisson(mean,  count, left) { for (left = -log(uniform()); left < mean; left -= log(uniform())) count++; return count + 0 }

BEGIN {
  state = 20240101
  split("31 28 31 30 31 30 31 31 30 31 30 31", lengths)
  split("0.9 0.8 0.8 0.9 1.2 1.6 0.8", weekly)
  split("north south", stores)
  header = "date,store,item,brand,promo,sold"
  print header >history; print header >truth; print "date,store,item,promo" >future
  for (item = 0; item < items; item++) size[item] = exp(1.5 + 0.8 * normal())
  year = 2024; month = day = 1
  for (at = 0; at < days + 28; at++) {
    date = sprintf("%d-%02d-%02d", year, month, day)
    for (item = 0; item < items; item++) {
      if (at % 7 == 0) promo[item] = uniform() < 0.15
      size[item] *= exp(0.01 * normal())
    }
    for (store = 1; store <= 2; store++) {
      busy = exp(0.15 * normal()) * weekly[at % 7 + 1] * (1 + 0.2 * sin(at / 58.13)) / store
      for (item = 0; item < items; item++) {
        key = date "," stores[store] ",item" item
        print key ",brand" item % 3 "," promo[item] "," poisson(size[item] * busy * (1 + promo[item])) >(at < days ? history : truth)
        if (at >= days) print key "," promo[item] >future
      }
    }
    if (++day > lengths[month] + (month == 2 && year % 4 == 0)) { day = 1; if (++month > 12) { month = 1; year++ } }
  }
}
