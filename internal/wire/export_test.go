package wire

// TargetStates are those that ParseBeat accepts.
var TargetStates = targetStates

const MaxBeatCommas = maxBeatCommas
