type: ChainEnsemble
members: 6
select: false # answer each row with its most confident chain, not the mixture
