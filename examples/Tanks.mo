model Tanks "A valve fills the upper tank, which drains into the lower one"
  parameter Real target(unit = "m") = 0.5;
  input Real valve(min = 0, max = 100, start = 0);
  output Real level(unit = "m", start = 0.1, fixed = true) "Of the lower tank";
  output Real upper(unit = "m", start = 0.1, fixed = true);
equation
  4 * der(upper) = valve / 100 - 0.5 * sqrt(max(upper, 0));
  4 * der(level) = 0.5 * sqrt(max(upper, 0)) - 0.5 * sqrt(max(level, 0));
end Tanks;
