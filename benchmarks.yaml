# The built-in suites. docs/suites.md describes the format.

suites:
  demo:
    description: GCN against the CRF networks on the built-in digits graph
    data: [digits]
    models: [mlp, gcn, crf-gcn-uniform, crf-gcn-gaussian, crf-gcn-nn]
    seeds: 5

  ci:
    description: A short run of all four tasks on real data, which the regression gate checks
    parts:
      - data: [{source: cora, name: ci-cora}]
        models: [mlp, gcn, crf-gcn-gaussian, crf-gcn-nn, crf-gat-nn]
        seeds: 3
      - data: [{source: emotions, name: ci-emotions, split: public}]
        models: [logreg-l2, rf, stack, gcrfbc-nb, gcrfbc-b, gcrfbc-fast]
        seeds: 3
      - data: [{source: enb, name: ci-enb, split: random}]
        models: [ridge, stack, gcrf]
        seeds: 3
      - data: [{source: highway-adasevci-live, name: ci-highway, split: random}]
        models: [ridge, stack, gcrf-hybrid]

  tables:
    description: The Gaussian CRFs against their base predictors and plain stacking
    parts:
      - {data: [yeast, scene, emotions], split: public, seeds: 10, models: [rf, stack, gcrfbc-nb, gcrfbc-b, gcrfbc-fast]}
      - {data: [wq, enb, oes10], models: [ridge, lasso, nn, rf, stack, gcrf]}
      - {data: [gcrfbc-sample], models: [rf, stack, gcrfbc-nb, gcrfbc-b]}

  # Gao, Pei and Huang, KDD 2019. A row with `similarity_decay` set is the model as the paper states it.

  paper-table2:
    description: The paper's Table 2, semi-supervised node classification
    data: &citations [cora, citeseer, pubmed]
    parts:
      - {models: [gcn, gat, crf-gcn-gaussian, crf-gcn-nn, crf-gat-gaussian, crf-gat-nn], seeds: 20}
      - models: [manireg, semiemb, lp, deepwalk, ica, planetoid, chebyshev, monet]
      - models: [gcn-64, crf-gcn-uniform, {name: crf-gcn-nn, set: &as-stated {similarity_decay: 5e-4}}]
      - {models: [crf-gat-nn], set: *as-stated, data: [cora, citeseer, {source: pubmed, set: {similarity_decay: 1e-3}}]}

  paper-table3:
    description: The paper's Table 3, supervised MLPs
    data: *citations
    split: full
    models: [mlp, crf-mlp-uniform, crf-mlp-gaussian, crf-mlp-nn, {name: crf-mlp-nn, set: *as-stated}]

  paper-table4:
    description: The paper's Table 4, learned against fixed alpha and beta
    data: *citations
    models:
      - gcn
      - crf-gcn-uniform
      - crf-gcn-gaussian
      - crf-gcn-gaussian-const
      - crf-gcn-nn
      - crf-gcn-nn-const
      - {name: crf-gcn-nn, set: *as-stated}
      - {name: crf-gcn-nn-const, set: *as-stated}

  paper-depth:
    description: The paper's Figure 4, MLPs with 1 to 6 hidden layers
    data: [cora]
    models: [mlp, crf-mlp-uniform, crf-mlp-gaussian, crf-mlp-nn, {name: crf-mlp-nn, set: *as-stated}]
    grid: {layers: [2, 3, 4, 5, 6, 7]}

  paper-supervised:
    description: The paper's Figure 5, supervised GCNs with the residual CRF layer
    data: *citations
    split: full
    models: [gcn, crf-gcn-uniform, crf-gcn-gaussian, crf-gcn-nn, {name: crf-gcn-nn, set: *as-stated}]
    set: {residual: true}

  # Petrović, slides, 2019.

  slides-yeast:
    description: The slides' table of clusterers and cluster counts on yeast, with controls
    data: [yeast]
    models:
      - prior
      - logreg-l2
      - logreg-l1
      - nn
      - rf
      - stack
      - gcrfbc-nb
      - gcrfbc-b
      - name: gcrfbc-fast
        set: {group: cell}
        grid: {clusterer: &clusterers [kmeans, minibatch-kmeans, gmm, gmm-prob], clusters: [5, 50, 150, 250]}
      - {name: gcrfbc-fast, set: {group: instance}, grid: {clusters: [5, 50, 150, 250]}}

  slides-yeast-14:
    description: Micro against macro AUC on the 14 features of yeast that the authors' script keeps
    data: [{source: yeast, name: yeast-14, ignore: ["Att1[5-9]", "Att[2-9]?", "Att1??"]}]
    models: [prior, logreg-l2, logreg-l1, nn, rf, stack, gcrfbc-nb, gcrfbc-b]

  slides-scene:
    description: The slides' table of clusterers and cluster counts on scene, with controls
    data: [scene]
    models:
      - prior
      - logreg-l2
      - logreg-l1
      - nn
      - rf
      - stack
      - gcrfbc-nb
      - gcrfbc-b
      - {name: gcrfbc-fast, set: {group: cell}, grid: {clusterer: *clusterers, clusters: [5, 50, 500, 1200]}}
      - {name: gcrfbc-fast, set: {group: instance}, grid: {clusters: [5, 50, 500, 1200]}}

  slides-highway:
    description: Every regressor with and without a classifier of nulls, shuffled as on the slides, then in time order
    data:
      - {source: highway-adasevci, split: kfold}
      - {source: highway-adasevci-live, split: time, folds: 10}
    models:
      - {name: mean, grid: {classifier: [none, prior, logreg-l2]}}
      - {name: ridge, grid: {classifier: [none, logreg-l2]}}
      - {name: lasso, grid: {classifier: [none, logreg-l1]}}
      - {name: nn, grid: {classifier: [none, nn]}}
      - {name: rf, grid: {classifier: [none, rf]}}
      - {name: stack, grid: {classifier: [none, stack]}}
      - {name: gcrf, grid: {classifier: [none, gcrfbc-nb]}}
      - gcrf-hybrid
      - {name: gcrf-hybrid, set: {smoothing: 1}}

  beyond:
    description: The models that go beyond the papers, against their strongest peers
    parts:
      - {data: *citations, models: [gcn, appnp, crf-plus], seeds: 20}
      - {data: [chameleon-filtered, digits, "sbm:nodes=2000,homophily=0"], models: [mlp, gcn, appnp, crf-plus]}
      - {data: [cora, citeseer, chameleon-filtered], models: [gcnii], seeds: 5}
      - {data: [pubmed], models: [gcnii], seeds: 2}
      - data: [yeast, scene, emotions]
        split: public
        seeds: 5
        models: [hgb, chain, logreg-known, stack, gcrfbc-b, gcrfbc-pairwise, gcrfbc-joint]

  beyond-ablation:
    description: What each part of crf-plus adds, and what each of its designs is for
    parts:
      - data: *citations
        seeds: 4
        set: &deep
          iterations: 10
          teleport: 0.16
          convolve: false
          compatibility: false
          node_dropout: 0.55
          consistency: 2
          temperature: 0.55
          balance: 0
        models:
          - crf-plus
          - {name: crf-plus, set: {iterations: 2}}
          - {name: crf-plus, set: {node_dropout: 0}}
          - {name: crf-plus, set: {consistency: 0}}
          - {name: crf-plus, set: {consistency: 1.25, temperature: 0.2, balance: 0.2}}
          - {name: crf-plus, set: {symmetric: false}}
          - {name: crf-plus, grid: {similarity: [gaussian, nn]}}
      - data: [chameleon-filtered, "sbm:classes=3,homophily=0"]
        seeds: 5
        models:
          - crf-plus
          - {name: crf-plus, set: {convolve: false}}
          - {name: crf-plus, set: {compatibility: false}}

  # The sweeps behind the defaults. Run one with `crfbench sweep --suite NAME --validation-only`.

  defaults-training:
    description: How long networks train, and which layers decay
    data: [cora, citeseer, pubmed]
    seeds: 5
    parts:
      - {models: [gcn], set: {patience: 100}, grid: {epochs: [200, 400, 1000], decayed: [all, first]}}
      - {models: [gcn], set: {epochs: 400, decayed: all}, grid: {patience: [10, 30]}}
      - {models: [gat], set: {epochs: 400, decayed: all}, grid: {lr: [0.005, 0.01]}}

  defaults-scaling:
    description: How node features are scaled
    data: [cora, citeseer, pubmed, chameleon-filtered, digits, sbm]
    models: [gcn]
    seeds: 5
    grid: {scaling: [l1, l2, standard, none]}

  defaults-crf:
    description: The CRF layer's self-loops, starting weights and similarity decay, one at a time
    data: [cora, citeseer, pubmed]
    seeds: 5
    set: {beta: 1, self_loops: true}
    parts:
      - {models: [crf-gcn-gaussian, crf-gcn-nn], grid: {beta: [0.25, 1, 4]}}
      - {models: [crf-gcn-gaussian, crf-gcn-nn], set: {self_loops: false}}
      - {models: [crf-gcn-gaussian], grid: {sigma: [0.5, 2]}}
      - {models: [crf-gcn-nn], grid: {similarity_decay: [5e-4, 5e-3, 1.5e-2]}}
      - {models: [crf-gat-nn], data: [cora, citeseer], grid: {similarity_decay: [5e-3, 1.5e-2]}}
      - {models: [crf-gat-gaussian, crf-gat-nn], data: [cora, citeseer], grid: {beta: [0.25, 1]}}
      - {models: [crf-mlp-gaussian, crf-mlp-nn], split: full, seeds: 2, grid: {beta: [1, 4]}}
      - {models: [crf-mlp-nn], split: full, seeds: 2, grid: {similarity_decay: [5e-4, 5e-3]}}

  defaults-label-network:
    description: The defaults of nn for labels
    data: [yeast, scene, emotions, medical]
    split: public
    models: [nn]
    grid: {dropout: [0.5, 0.8], weight_decay: [0, 0.001, 0.01], lr: [0.001, 0.003]}

  defaults-label-forest:
    description: The defaults of rf for labels
    data: [yeast, scene, emotions, medical]
    split: public
    models: [rf]
    grid: {max_features: [0.03, 0.1], min_leaf: [1, 2]}

  defaults-target-network:
    description: The defaults of nn for real targets
    data: [wq, enb, oes10]
    split: random
    models: [nn]
    parts:
      - grid: {dropout: [0, 0.1, 0.5], lr: [0.003, 0.01], patience: [10, 30]}
      - grid: {weight_decay: [0.0001, 0.001, 0.01], hidden: [64, 256]}

  defaults-target-forest:
    description: The defaults of rf for real targets
    data: [wq, enb, oes10]
    split: random
    models: [rf]
    grid: {max_features: [0.15, 0.33], min_leaf: [1, 2, 5]}

  defaults-label-stack:
    description: The defaults of calibrate, graphs and inner_folds for labels
    data: [yeast, scene, emotions, medical]
    split: public
    models:
      - {name: stack, grid: {calibrate: [false, true], inner_folds: [3, 5]}}
      - {name: gcrfbc-nb, grid: {graphs: [chi2, predictions, chi2+information+agreement+predictions]}}

  defaults-joint:
    description: The base predictors, calibration, factors and shrinkage of gcrfbc-joint
    data: [{source: yeast, split: public}, {source: scene, split: public}, {source: emotions, split: public},
           {source: medical, split: public}, {source: cal500, split: random}]
    models:
      - extra-trees
      - kernel-ridge
      - name: stack
        grid:
          estimators: [logreg-l2+logreg-l1+nn+rf, logreg-l2+logreg-l1+nn+rf+kernel-ridge,
                       logreg-l2+logreg-l1+nn+rf+extra-trees+kernel-ridge]
          calibrate: [true, label]
      - {name: gcrfbc-joint, grid: {shrinkage: [0.5, 2, 8]}}
      - {name: gcrfbc-joint, grid: {factors: [4, 32]}}

  defaults-label-peers:
    description: The defaults of hgb, chain and logreg-known
    data: [yeast, scene, emotions]
    split: public
    models:
      - {name: hgb, grid: {leaves: [6, 16], step: [0.025, 0.05]}}
      - {name: hgb, set: {rounds: 100, step: 0.1, leaves: 31, min_leaf: 20, max_features: 1, bins: 255}}
      - {name: chain, grid: {l2: [auto, 0.01, 0.1, 1]}}
      - {name: logreg-known, grid: {l2: [auto]}}

  defaults-target-stack:
    description: The defaults of smoothing, graphs and inner_folds for real targets
    data: [wq, enb, oes10, gcrf-sample]
    split: random
    models:
      - ridge
      - lasso
      - nn
      - rf
      - {name: stack, grid: {inner_folds: [3, 5]}}
      - {name: gcrf, grid: {smoothing: [1, auto], graphs: [correlation, predictions, correlation+predictions]}}

  defaults-penalties:
    description: Chosen penalties against fixed ones
    grid: {l2: [auto, 0.001, 0.1], l1: [auto, 0.001, 0.01]}
    parts:
      - {data: [yeast, scene, emotions, medical], split: public, models: [logreg-l2, logreg-l1]}
      - {data: [wq, enb, oes10], split: random, models: [ridge, lasso]}

  defaults-peers:
    description: The settings of the earlier methods of Table 2
    data: [cora, citeseer, pubmed]
    seeds: 2
    parts:
      - {models: [lp], seeds: 1, grid: {class_mass: [false, true]}}
      - {models: [manireg], seeds: 1, grid: {ambient: [1e-5, 1e-4, 1e-3, 1e-2], intrinsic: [1, 3, 10, 30]}}
      - {models: [semiemb], grid: {strength: [0.03, 0.1, 0.3, 1], margin: [2, 4]}}
      - {models: [ica], set: {links: count}, grid: {penalty: [0.003, 0.01, 0.1], link_penalty: [1, 3, 10]}}
      - {models: [ica], set: {links: proportion, penalty: 0.1, link_penalty: 1}}
      - {models: [chebyshev], seeds: 1, grid: {order: [1, 2, 3]}}
      - {models: [monet], grid: {kernels: [1, 3], weight_decay: [5e-4, 1.5e-3]}}
      - {models: [deepwalk], seeds: 1, grid: {window: [5, 10], penalty: [1, 10]}}
      - {models: [planetoid], grid: {label_pairs: [20, 100], weight_decay: [5e-4, 5e-3]}}
      - {models: [planetoid], set: {label_pairs: 0, weight_decay: 5e-3}}

  defaults-plus:
    description: The settings of crf-plus's two deep designs
    data: *citations
    seeds: 3
    set: *deep
    models:
      - crf-plus
      - {name: crf-plus, grid: {weight_decay: [2.4e-3, 6e-3]}}
      - {name: crf-plus, grid: {lr: [0.01, 0.02]}}
      - {name: crf-plus, grid: {dropout: [0.45, 0.7]}}
      - {name: crf-plus, grid: {node_dropout: [0.4, 0.7]}}
      - {name: crf-plus, grid: {teleport: [0.12, 0.25]}}
      - {name: crf-plus, grid: {hidden: [16, 64]}}
      - {name: crf-plus, grid: {consistency: [1.25, 2.5], temperature: [0.2, 0.65], balance: [0, 0.2]}}
      - {name: crf-plus, set: {scaling: l1, weight_decay: 5e-4}}
