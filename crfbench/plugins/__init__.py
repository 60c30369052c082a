"""Users' own models.

loading      finds and loads their classes, in any process
references   finds their names among a user's options
entries      gives each a registry entry and settings
estimators   makes a node model of a scikit-learn classifier
networks     makes a node model of a torch module
"""
