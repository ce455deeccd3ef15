type: CandidateSet
