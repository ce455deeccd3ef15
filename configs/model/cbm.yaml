type: ConditionalBernoulliMixture
components: auto
